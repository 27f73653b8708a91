package main

import (
	"github.com/bargemq/barge/cmd/barge/internal/ibm"
	"github.com/bargemq/barge/cmd/barge/internal/runmqtrm"
)

// mqmPrograms are the commands in mqm/bin. Run under one of these names, barge is that program, which is given its
// arguments and returns its exit status. init/mqm/fill reads the names from here, one a line.
var mqmPrograms = map[string]func(args []string) int{
	"amqsget":  ibm.Amqsget,
	"amqsgetc": ibm.Amqsgetc,
	"amqsput":  ibm.Amqsput,
	"amqsputc": ibm.Amqsputc,
	"crtmqm":   ibm.Crtmqm,
	"dltmqm":   ibm.Dltmqm,
	"dmpmqcfg": ibm.Dmpmqcfg,
	"dspmq":    ibm.Dspmq,
	"dspmqaut": ibm.Dspmqaut,
	"endmqm":   ibm.Endmqm,
	"runmqsc":  ibm.Runmqsc,
	"runmqtrm": runmqtrm.Main,
	"setmqaut": ibm.Setmqaut,
	"strmqm":   ibm.Strmqm,
}
