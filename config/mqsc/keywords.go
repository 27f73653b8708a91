package mqsc

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A monitor takes silence for good news. So each keyword of a DISPLAY is one that has a value, or one of
// IBM's that Barge lacks, which a note names, or else a syntax error. None of the last two can select.

// A vocabulary is the keywords of one kind of DISPLAY.
type vocabulary struct {
	types   string            // of the objects whose attributes it shows
	shown   string            // what has a value, beside those
	lacked  string            // IBM's, beside those that DEFINE knows
	groups  map[string]string // keywords that stand for several
	filters map[string]string // those that take a value, and the values that each can have
}

const (
	anyValue = "" // of a filter

	altered          = "ALTDATE ALTTIME "
	ibmQueueTypes    = anyQueue + " QCLUSTER"
	ibmChannelTypes  = anyChannel + " " + lackedChannels
	ibmTransports    = "TCP LU62 NETBIOS SPX"
	ibmAuthInfoTypes = "IDPWOS IDPWLDAP CRLLDAP OCSP"
	ruleTypes        = "BLOCKUSER BLOCKADDR ADDRESSMAP SSLPEERMAP USERMAP QMGRMAP"

	ofCaller       = "APPLTAG APPLTYPE CHANNEL CONNAME PID USERID "
	ofHandle       = "OBJNAME OBJTYPE OPENOPTS "
	lackedOfCaller = "APPLDESC ASID ASTATE HSTATE PSBNAME PSTID QMURID QSGDISP TASKNO TID TRANSID URID URTYPE "
	ofSubscription = "SUB SUBTYPE SUBUSER DURABLE TOPICSTR NUMMSGS CURDEPTH IPPROCS "
	lackedOfSub    = "ACTCONN COMMINFO LMSGDATE LMSGTIME MCASTREL RESMDATE RESMTIME SUBID "
)

var subscriptionFilters = map[string]string{
	"DURABLE": "ALL YES NO", "SUBTYPE": "ALL USER ADMIN API PROXY", "DISTYPE": "RESOLVED DEFINED",
}

// vocabularies are by kind, and by the TYPE of a QSTATUS. An object that has none has just its attributes.
var vocabularies = map[string]vocabulary{
	"QUEUE": {
		types:   anyQueue,
		shown:   "QUEUE TYPE CURDEPTH IPPROCS OPPROCS",
		lacked:  altered + "CRDATE CRTIME CLUSDATE CLUSINFO CLUSQMGR CLUSQT CLUSTIME PSID QMID TPIPE",
		filters: map[string]string{"TYPE": "ALL " + ibmQueueTypes, "TARGTYPE": "ALL QUEUE TOPIC"},
	},
	"QSTATUS": {
		shown:   "QUEUE TYPE CURDEPTH CURFSIZE IPPROCS OPPROCS LGETDATE LGETTIME LPUTDATE LPUTTIME MSGAGE UNCOM",
		lacked:  "CURMAXFS MEDIALOG MONQ QSGDISP QTIME",
		groups:  map[string]string{"MONITOR": "LGETDATE LGETTIME LPUTDATE LPUTTIME MONQ MSGAGE QTIME"},
		filters: map[string]string{"TYPE": "ALL QUEUE HANDLE"},
	},
	"QSTATUS HANDLE": {
		shown:   ofCaller + "QUEUE TYPE BROWSE INPUT OUTPUT",
		lacked:  lackedOfCaller + "INQUIRE SET",
		filters: map[string]string{"TYPE": "HANDLE", "OPENTYPE": "ALL INPUT OUTPUT"},
	},
	"CONN": {
		shown: ofCaller + ofHandle + "CONN TYPE UOWSTATE",
		lacked: lackedOfCaller + "CLIENTID CONNOPTS CONNTAG DEST DESTQMGR EXTCONN EXTURID NID READA SUBID SUBNAME " +
			"TOPICSTR UOWLOG UOWLOGDA UOWLOGTI UOWSTDA UOWSTTI URDISP",
		filters: map[string]string{"TYPE": "CONN HANDLE ALL *"},
	},
	"CHANNEL": {
		types: anyChannel,
		shown: "CHANNEL CHLTYPE TRPTYPE",
		lacked: altered + "AFFINITY AMQPKA CLNTWGHT CLWLPRTY CLWLRANK CLWLWGHT DEFRECON NETPRTY PORT QMNAME " +
			"RESETSEQ TMPMODEL TMPQPRFX TPROOT USECLTID",
		filters: map[string]string{"TYPE": "ALL " + ibmChannelTypes, "CHLTYPE": "ALL " + ibmChannelTypes},
	},
	"CHSTATUS": {
		shown: "CHANNEL CHLTYPE CONNAME CURRENT RQMNAME STATUS XMITQ BYTSRCVD BYTSSENT CHSTADA CHSTATI CURMSGS " +
			"HBINT INDOUBT LASTERR LSTMSGDA LSTMSGTI MCAUSER MSGS NETTIME RAPPLTAG STOPREQ XQMSGSA",
		lacked: "AMQPKA BATCHES BATCHSZ BUFSRCVD BUFSSENT CHLDISP COMPHDR COMPMSG COMPRATE COMPTIME CURLUWID " +
			"CURSEQNO CURSHCNV EXITTIME JOBNAME KAINT LOCLADDR LONGRTS LSTLUWID LSTSEQNO MAXMSGL MAXSHCNV MCASTAT " +
			"MONCHL NPMSPEED PORT QMNAME RPRODUCT RVERSION SECPROT SHORTRTS SSLCERTI SSLCERTU SSLCIPH SSLKEYDA " +
			"SSLKEYTI SSLPEER SSLRKEYS STATCHL SUBSTATE TPROOT USECLTID XBATCHSZ XQTIME",
		groups: map[string]string{"MONITOR": "COMPRATE COMPTIME EXITTIME MONCHL NETTIME XBATCHSZ XQMSGSA XQTIME"},
		filters: map[string]string{
			"TYPE": "ALL " + ibmChannelTypes, "CHLTYPE": "ALL " + ibmChannelTypes,
			"CONNAME": anyValue, "XMITQ": anyValue,
		},
	},
	"QMGR": {
		types: "QMGR",
		shown: "QMNAME PLATFORM MAXPRTY CMDLEVEL VERSION BARGEVER",
		lacked: altered + "ADVCAP AMQPCAP COMMANDQ CPILEVEL CRDATE CRTIME DISTL QMGRPROD QMID SPLCAP SYNCPT XRCAP " +
			"CHINIT CLUSTER EVENT PUBSUB",
		groups: map[string]string{"VERSION": "VERSION BARGEVER", "SYSTEM": "ALL"},
	},
	"QMSTATUS": {
		shown: "QMNAME STATUS TYPE CONNS STARTDA STARTTI",
		lacked: "ARCHLOG ARCHSZ AUTOCLUS CHINIT CHKPTCNT CHKPTOPS CHKPTSZ CMDSERV CURRLOG DATFSSZ DATFSUSE DATPATH " +
			"DISKLSN GRPLSN GRPNAME GRPROLE HOSTNAME INSTANCE INSTDESC INSTNAME INSTPATH LDAPCONN LOG LOGEXTSZ " +
			"LOGFSSZ LOGFSUSE LOGINUSE LOGPATH LOGPRIM LOGSEC LOGSTRDA LOGSTRL LOGSTRTI LOGTYPE LOGUTIL MEDIALOG " +
			"MEDIASZ QMFSSZ QMFSUSE QUORUM RECLOG RECSZ REUSESZ STANDBY UNICLUS",
		filters: map[string]string{"TYPE": "QMGR"},
	},
	"LISTENER": {
		types: "LISTENER", shown: "LISTENER TRPTYPE", lacked: altered,
		filters: map[string]string{"TRPTYPE": "ALL " + ibmTransports},
	},
	"LSSTATUS": {types: "LISTENER", shown: "LISTENER TRPTYPE STATUS PID", lacked: "STARTDA STARTTI"},
	"AUTHINFO": {
		types: "AUTHINFO", shown: "AUTHINFO AUTHTYPE",
		lacked: altered + "AUTHORMD BASEDNG BASEDNU CLASSGRP CLASSUSR CONNAME FINDGRP GRPFIELD LDAPPWD LDAPUSER " +
			"NESTGRP OCSPURL SECCOMM SHORTUSR USRFIELD",
		filters: map[string]string{"AUTHTYPE": "ALL " + ibmAuthInfoTypes},
	},
	"CHLAUTH": {
		types: "CHLAUTH", shown: "CHLAUTH TYPE", lacked: altered,
		filters: map[string]string{"TYPE": "ALL " + ruleTypes, "MATCH": "GENERIC EXACT"},
	},
	"LOCKOUT": {shown: "LOCKOUT CHANNEL CLIENTS AUTHINFO LOCAL NEEDS REASON"},
	"AUTHREC": {
		shown: "PROFILE ENTITY OBJTYPE AUTHLIST", lacked: "ENTTYPE SERVCOMP",
		filters: map[string]string{
			"PROFILE": anyValue, "PRINCIPAL": anyValue, "GROUP": anyValue,
			"OBJTYPE": "ALL " + authorityTypes, "MATCH": "PROFILE",
		},
	},
	"TOPIC": {
		types: "TOPIC", shown: "TOPIC TYPE", lacked: altered + "CLSTATE CLUSDATE CLUSINFO CLUSQMGR CLUSTIME QMID",
		filters: map[string]string{"TYPE": "ALL LOCAL CLUSTER"},
	},
	"SUB": {
		types: "SUB", shown: "SUB SUBTYPE SUBUSER DURABLE", lacked: altered + "CRDATE CRTIME DISTYPE SELTYPE SUBID",
		groups:  map[string]string{"SUMMARY": "DEST DESTQMGR DURABLE SUBTYPE SUBUSER TOPICSTR"},
		filters: subscriptionFilters,
	},
	"SBSTATUS": {shown: ofSubscription, lacked: lackedOfSub, filters: subscriptionFilters},
	"TPSTATUS": {
		shown: ofSubscription + "TYPE ADMIN RETAINED SUBCOUNT",
		lacked: lackedOfSub + "CAPEXPRY CLROUTE CLUSTER DEFPRESP DEFPRTY DEFPSIST DURSUB LPUBDATE LPUBTIME MCAST " +
			"MDURMDL MNDURMDL NPMSGDLV NUMPUBS PMSGDLV PUB PUBCOUNT PUBSCOPE SUBSCOPE USEDLQ",
		filters: map[string]string{"TYPE": "TOPIC SUB"},
	},
}

// lackedChoices are the values that IBM MQ takes for a filter, and Barge does not.
const lackedChoices = "RUNCHECK MEMBERSHIP EXACT ALL NATIVEHA PUB"

// A glossary is a vocabulary, with all that DEFINE knows of its types.
type glossary struct {
	vocabulary
	valued map[string]values // whose in is nil, unless DEFINE sets the attribute
	lacks  map[string]bool
}

func glossaryFor(c command) glossary {
	kind := string(kindOf(c.noun))
	if c.listsHandles() {
		kind += " HANDLE"
	}
	v, special := vocabularies[kind]
	if !special {
		v = vocabulary{types: kind, shown: kind, lacked: altered}
	}
	g := glossary{v, map[string]values{}, map[string]bool{}}
	lacked := v.lacked
	for typ := range strings.FieldsSeq(v.types) {
		for _, a := range attributesOf(typ) {
			g.valued[a.name] = a.values
		}
		for _, l := range lacks {
			if among(l.on, typ) {
				lacked += " " + l.names
			}
		}
		for _, m := range meaningless {
			if among(m.on, typ) {
				lacked += " " + m.names
			}
		}
	}
	for name := range strings.FieldsSeq(v.shown) {
		g.valued[name] = values{}
	}
	for name := range strings.FieldsSeq(lacked) {
		g.lacks[name] = !g.hasValue(name)
	}
	return g
}

func (c command) listsHandles() bool { return c.noun == "QSTATUS" && c.given["TYPE"] == "HANDLE" }

func (g glossary) hasValue(keyword string) bool {
	_, has := g.valued[keyword]
	return has
}

func (g glossary) errUnknown(c command, keyword string) error {
	known := slices.Concat(slices.Collect(maps.Keys(g.valued)), slices.Collect(maps.Keys(g.lacks)),
		slices.Collect(maps.Keys(g.groups)), slices.Collect(maps.Keys(g.filters)), []string{"ALL", "WHERE"})
	slices.Sort(known)
	return unknownKeyword(c, keyword, known)
}

// A query is a DISPLAY whose keywords have been checked.
type query struct {
	command
	wanted []string // the keywords to show
	lacked []string // those that it names, and that have no value here
	all    bool
	where  *condition
}

func newQuery(c command) (q query, err error) {
	q.command = c
	g := glossaryFor(c)
	asksNothing := true
	for _, keyword := range c.order {
		switch {
		case keyword == "WHERE":
			q.where, err = g.parseCondition(c)
		case keyword == "CURRENT" && c.noun == "CHSTATUS":
		case among("SAVED SHORT", keyword) && c.noun == "CHSTATUS":
			err = unsupported("%s status of channels: leave it out, for their current status", keyword)
		case c.flags[keyword]:
			asksNothing = false
			err = q.ask(g, keyword)
		default:
			err = g.checkFilter(c, keyword)
		}
		if err != nil {
			return q, err
		}
	}
	q.all = q.all || asksNothing && c.noun != "CHSTATUS" && !strings.Contains(c.name, "*")
	if q.where != nil {
		q.wanted = append(q.wanted, q.where.keyword)
	}
	if c.noun == "QSTATUS" && !c.listsHandles() {
		q.wanted = append(q.wanted, "CURDEPTH")
	}
	return q, q.checkType()
}

// checkType refuses a keyword that only the rows of another TYPE have.
func (q query) checkType() error {
	var others, fix string
	switch typ := q.given["TYPE"]; {
	case q.noun == "CONN" && !among("HANDLE ALL *", typ):
		others, fix = ofHandle, "HANDLE"
	case q.noun == "TPSTATUS" && typ == "SUB":
		others, fix = "ADMIN RETAINED SUBCOUNT", "TOPIC"
	case q.noun == "TPSTATUS":
		others, fix = "SUBTYPE SUBUSER DURABLE NUMMSGS CURDEPTH IPPROCS", "SUB"
	}
	for _, keyword := range q.wanted {
		if among(others, keyword) {
			return syntaxError("DISPLAY %s has %s only with TYPE(%s): add that", q.noun, keyword, fix)
		}
	}
	return nil
}

// ask adds a keyword that has no value in brackets.
func (q *query) ask(g glossary, keyword string) error {
	if stem := strings.TrimPrefix(keyword, "NO"); among(flags, stem) {
		keyword = stem
	}
	for name := range strings.FieldsSeq(cmp.Or(g.groups[keyword], keyword)) {
		switch {
		case name == "ALL":
			q.all = true
		case g.hasValue(name):
			q.wanted = append(q.wanted, name)
		case g.lacks[name]:
			q.lacked = append(q.lacked, name)
		default:
			return g.errUnknown(q.command, name)
		}
	}
	return nil
}

func (g glossary) checkFilter(c command, keyword string) error {
	choices, isFilter := g.filters[keyword]
	value := c.given[keyword]
	switch {
	case keyword == "CMDSCOPE" && value == "":
		return nil
	case !isFilter && g.hasValue(keyword):
		return unsupported("filter %s(…) in DISPLAY %s: write WHERE(%[1]s EQ value)", keyword, c.noun)
	case !isFilter && (g.lacks[keyword] || keyword == "CMDSCOPE"):
		return unsupported("%s to filter by: leave it out", keyword)
	case !isFilter:
		return g.errUnknown(c, keyword)
	case choices == anyValue || among(choices, canonical(value)):
		return nil
	case among(lackedChoices, value):
		return unsupported("%s(%s) in DISPLAY %s: use one of %s", keyword, value, c.noun, commas(choices))
	}
	return errNotAmong(keyword, value, choices)
}

func commas(words string) string { return strings.Join(strings.Fields(words), ", ") }

func errNotAmong(keyword, value, choices string) error {
	return syntaxError("%s(%.40s) is not valid: use one of %s",
		keyword, strings.ReplaceAll(value, "\n", " "), commas(choices))
}
