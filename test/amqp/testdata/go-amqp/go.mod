module github.com/bargemq/barge/test/amqp/testdata/go-amqp

go 1.26.0

require github.com/Azure/go-amqp v1.7.0
