module github.com/bargemq/barge/test/bench

go 1.26.0

require (
	github.com/bargemq/barge v0.0.0
	github.com/gomodule/redigo v1.9.3
)

require (
	github.com/dustin/go-humanize v1.1.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/bargemq/barge => ../..
