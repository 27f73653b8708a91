package mqsc

// Sets of the types of object. A channel's type is its CHLTYPE.
const (
	holders     = "QLOCAL QMODEL"
	anyQueue    = "QLOCAL QMODEL QALIAS QREMOTE"
	senders     = "SDR SVR"
	diallers    = "SDR SVR RQSTR"
	movers      = "SDR SVR RCVR RQSTR"
	anyChannel  = "SDR SVR RCVR RQSTR SVRCONN"
	ownTypes    = "USER GROUP GRANT" // Barge's, which a dump needs
	definitions = anyQueue + " " + movers + " LISTENER QMGR SUB " + ownTypes

	// pubSub are the nouns that the first release lacked. Their failures stopped no start, and locked nothing.
	pubSub = "TOPIC SUB TOPICSTR SBSTATUS TPSTATUS"

	// extension is the attribute that sets any of Barge's own keys.
	extension = "BARGE"
	// anyCipher is what a channel with TLS shows, unless it was given another.
	anyCipher = "ANY_TLS13"
)

// An attribute is one that Barge honours.
type attribute struct {
	name, on string
	// key is Barge's for it. With none, it is kept under its own name.
	key     string
	values  values
	initial string
	meaning string
}

var (
	yesNo    = words("YES=true", "NO=false")
	inhibits = words("ENABLED=false", "DISABLED=true")
	logins   = words("NONE", "OPTIONAL", "REQUIRED", "REQDADM")
)

var honoured = []attribute{
	{"DESCR", anyQueue + " " + movers, "description", text, "", "A note for people."},
	{"DESCR", "QMGR LISTENER SVRCONN AUTHINFO CHLAUTH TOPIC", "", text, "", "Likewise."},
	{"DEFPSIST", anyQueue, "persistent", yesNo, "NO", "For puts that do not say."},
	{"PUT", anyQueue, "inhibit_put", inhibits, "ENABLED", "Whether puts are allowed."},
	{"GET", holders + " QALIAS", "inhibit_get", inhibits, "ENABLED", "Whether gets are."},
	{"MAXDEPTH", holders, "max_depth", depth, "5000", "999999999 is no limit."},
	{"MAXMSGL", holders, "max_length", number(100 << 20), "4194304", "Bytes of body and properties."},
	{"MAXFSIZE", holders, "max_bytes", megabytes, "DEFAULT", "MiB of messages in all. `DEFAULT` is no limit."},
	{"DEFPRTY", anyQueue, "default_priority", number(9), "0", "For puts that give no priority."},
	{"MSGDLVSQ", holders, "fifo", words("PRIORITY=false", "FIFO=true"), "PRIORITY",
		"`FIFO` delivers in order of arrival. It is unsupported on a transmission queue."},
	{"SHARE", holders, "", words("YES", "NO"), "YES",
		"A flag. `NOSHARE` is `one_consumer`. On a transmission queue, that one is the channel."},
	{"DEFSOPT", holders, "", words("SHARED", "EXCL"), "SHARED",
		"`EXCL` is `one_consumer` too, since Barge's consumers all take the queue's default."},
	{"NPMCLASS", holders, "keep_non_persistent", words("NORMAL=false", "HIGH=true"), "NORMAL",
		"`HIGH` keeps non-persistent messages through an orderly stop."},
	{"STREAMQ", holders, "copy_to", text, "",
		"Where a copy of each arrival goes. It is unsupported on a transmission queue."},
	{"STRMQOS", holders, "", words("BESTEF", "MUSTDUP"), "BESTEF",
		"If the copy cannot be made, `BESTEF` skips it, and `MUSTDUP` refuses the put."},
	{"USAGE", "QLOCAL", "usage", words("NORMAL=normal", "XMITQ=transmission"), "NORMAL", "`XMITQ` feeds a channel."},
	{"BOTHRESH", holders, "backout_threshold", number(65535), "0", "The backouts at which Barge moves a message aside,"},
	{"BOQNAME", holders, "backout_queue", text, "", "and where to."},
	{"DEFTYPE", "QMODEL", "permanent", words("TEMPDYN=false", "PERMDYN=true"), "TEMPDYN", "Whether its queues outlive their creators."},
	{"TRIGGER", "QLOCAL", "", words("YES", "NO"), "NO",
		"A flag, as is `NOTRIGGER`. See [triggers](triggers.md). On a transmission queue, its sender runs on demand."},
	{"INITQ", "QLOCAL", "", text, "", "Where its trigger messages go. A transmission queue only keeps these six."},
	{"PROCESS", "QLOCAL", "", text, "", "The program that they name."},
	{"TRIGTYPE", "QLOCAL", "", words("FIRST", "EVERY", "DEPTH", "NONE"), "FIRST", "Which arrivals call for one."},
	{"TRIGDPTH", "QLOCAL", "", number(deepest), "1", "How many messages `DEPTH` waits for."},
	{"TRIGMPRI", "QLOCAL", "", number(9), "0", "The least priority that counts."},
	{"TRIGDATA", "QLOCAL", "", text, "", "Up to 64 bytes for the program."},
	{"TARGET", "QALIAS", "target", text, "", "The queue or the `TOPIC` that it stands for."},
	{"TARGTYPE", "QALIAS", "", targetType, "QUEUE", "With `TOPIC`, a put publishes."},
	{"RNAME", "QREMOTE", "remote_queue", text, "", "The queue's name there. With none, an alias for a manager."},
	{"RQMNAME", "QREMOTE", "remote_manager", text, "", "The other manager."},
	{"XMITQ", "QREMOTE " + senders, "transmission_queue", text, "", "The way there, or the queue that a channel serves."},

	{"APPLICID", "PROCESS", "command", text, "", "The program, and any first arguments."},
	{"APPLTYPE", "PROCESS", "application_type", applicationTypes, "UNIX", "`runmqtrm` starts only `UNIX`, or `DEF`."},
	{"ENVRDATA", "PROCESS", "environment_data", text, "", "The end of its command line, such as `&`."},
	{"USERDATA", "PROCESS", "user_data", text, "", "Text for the program."},
	{"DESCR", "PROCESS", "description", text, "", "A note for people."},

	{"TOPICSTR", "TOPIC", "", text, "", "The topic that it names. It cannot change."},
	{"TOPICSTR", "SUB", "", text, "", "Its pattern, in which `#` may only come last."},
	{"TOPICOBJ", "SUB", "", text, "", "A `TOPIC` whose string, and a slash, go before the pattern."},
	{"SELECTOR", "SUB", "where", longText, "", "What its messages must pass."},
	{"DESTCLAS", "SUB", "", words("PROVIDED", "MANAGED"), "PROVIDED",
		"With `MANAGED` it holds its own messages, and otherwise it needs a `DEST`."},
	{"DEST", "SUB", "", text, "", "The queue that it feeds. If that is here, it must exist."},
	{"DESTQMGR", "SUB", "", text, "", "That queue's manager. It may be a group of sites, or end in `*`."},

	{"CONNAME", diallers, "address", connection, "", "`host(port)`, or several with commas. An end that has one dials."},
	{"HBINT", movers, "heartbeat", seconds, "10", "Seconds between checks of an idle link. 0, or over 3600, is 3600."},
	{"DISCINT", senders, "", number(999999), "6000", "Seconds for which a triggered channel stays, up to a day. 0 is for ever."},
	{"COMPMSG", movers, "compress", compression, "NONE", "Any method but `NONE` turns on zstd."},
	{"MCAUSER", "RCVR RQSTR", "user", text, "", "Whose grants its messages are put with."},
	{"MCAUSER", "SVRCONN CHLAUTH", "", text, "", "Who the caller becomes."},
	{"SSLCIPH", anyChannel, "", text, "", "Any value insists on TLS. Barge chooses the cipher."},
	{"SSLPEER", anyChannel + " CHLAUTH", "", subject, "", "What the certificate's subject must have, of CN, O, OU, L, ST and C. It insists on TLS."},
	{"SSLCAUTH", anyChannel, "", words("REQUIRED", "OPTIONAL"), "REQUIRED", "Whether a TLS client needs a certificate. A partner always does."},
	{"MAXINST", "SVRCONN", "", number(999999999), "999999999", "0 closes the channel. Other numbers are not counted."},
	{"MAXINSTC", "SVRCONN", "", number(999999999), "999999999", "Likewise."},

	{"PORT", "LISTENER", "", number(65535), "0", "0 is 1414."},
	{"IPADDR", "LISTENER", "", text, "", "With none, every address."},
	{"CONTROL", "LISTENER", "", words("MANUAL", "QMGR", "STARTONLY"), "MANUAL", "`MANUAL` waits for `START LISTENER`. The others start at once."},

	{"DEADQ", "QMGR", "dead_letter_queue", text, "SYSTEM.DEAD.LETTER.QUEUE", "Where undeliverable messages go."},
	{"DEFXMITQ", "QMGR", "default_transmission_queue", text, "", "The way to managers that have none of their own."},
	{"TRIGINT", "QMGR", "trigger_interval", triggerInterval, "999999999",
		"Milliseconds after which a trigger that has had no answer is [repeated](triggers.md#lost-triggers)."},
	{"CHLAUTH", "QMGR", "", words("ENABLED", "DISABLED"), "ENABLED", "Whether the rules apply."},
	{"CONNAUTH", "QMGR", "", text, "SYSTEM.DEFAULT.AUTHINFO.IDPWOS", "The `AUTHINFO` in force."},
	{"SSLKEYR", "QMGR", "", text, "", "Channels read their certificate and key from this path with `.pem`, and the authorities with `.ca.pem`."},

	{"CHCKCLNT", "AUTHINFO", "", logins, "REQDADM", "`REQUIRED` has every client give a password. One that is given is always checked."},
	{"CHCKLOCL", "AUTHINFO", "", logins, "OPTIONAL", "`REQUIRED` closes the local socket, which takes no passwords, to all but root and the owner."},
	{"ADOPTCTX", "AUTHINFO", "", words("YES", "NO"), "YES", "Whether a client with a password stays itself, in spite of a channel's `MCAUSER`."},

	{"ADDRESS", "CHLAUTH", "", addresses, "", "Such as `10.1.0.7`, `10.1.*`, `10.1.0.1-9`, `::1` or `*`. Host names are unsupported."},
	{"ADDRLIST", "CHLAUTH", "", addresses, "", "Those that `BLOCKADDR` blocks."},
	{"USERLIST", "CHLAUTH", "", list, "", "Those that `BLOCKUSER` blocks. `*MQADMIN` is `mqm` and Barge's administrators."},
	{"CLNTUSER", "CHLAUTH", "", text, "", "For `USERMAP`: who a client has proved to be."},
	{"QMNAME", "CHLAUTH", "", text, "", "For `QMGRMAP`: the partner."},
	{"USERSRC", "CHLAUTH", "", words("MAP", "NOACCESS", "CHANNEL"), "", "What the rule does. The default is `MAP`."},
	{"CHCKCLNT", "CHLAUTH", "", words("ASQMGR", "REQUIRED", "REQDADM"), "ASQMGR", "As for `AUTHINFO`."},
	{"WARN", "CHLAUTH", "", words("YES", "NO"), "NO", "`YES` keeps the rule from applying."},

	{extension, definitions, "", list, "", "Barge's own [keys](configuration.md), as in `BARGE('warn_age=10m', 'memory_only=true')`."},
}

// flags are the attributes that are written bare: NAME for YES, and NONAME for NO.
const flags = "SHARE TRIGGER"

// A lack is some attributes that are unsupported, but for the values that ask for nothing.
type lack struct{ names, on, except string }

var lacks = []lack{
	{"CLUSTER CLUSNL CLCHNAME CUSTOM", anyQueue, ""},
	{"STREAMQ", "QALIAS QREMOTE", ""},
	{"CAPEXPRY", anyQueue, "NOLIMIT"},
	{"CLUSTER COMMINFO CUSTOM", "TOPIC", ""},
	{"TYPE", "TOPIC", "LOCAL"},
	{"PUB SUB", "TOPIC", "ASPARENT ENABLED"},
	{"DEFPSIST DURSUB", "TOPIC", "ASPARENT YES"},
	{"DEFPRTY", "TOPIC", "ASPARENT 0"},
	{"CAPEXPRY", "TOPIC", "ASPARENT NOLIMIT"},
	{"MCAST", "TOPIC", "ASPARENT DISABLED"},
	{"MDURMDL", "TOPIC", "SYSTEM.DURABLE.MODEL.QUEUE"},
	{"MNDURMDL", "TOPIC", "SYSTEM.NDURABLE.MODEL.QUEUE"},
	{"WILDCARD", "TOPIC", "PASSTHRU"},
	{"USERDATA", "SUB", ""},
	{"EXPIRY", "SUB", "UNLIMITED"},
	{"PSPROP", "SUB", "NONE MSGPROP COMPAT"},
	{"PUBPRTY", "SUB", "ASPUB"},
	{"REQONLY", "SUB", "NO"},
	{"SUBLEVEL", "SUB", "1"},
	{"SUBUSER", "SUB", "mqm"},
	{"WSCHEMA", "SUB", "TOPIC"},
	{"SCYEXIT MSGEXIT MREXIT SENDEXIT RCVEXIT LOCLADDR CLUSTER CLUSNL", anyChannel, ""},
	{"MCAUSER", "SVR", ""},
	{"PUTAUT", anyChannel, "DEF"},
	{"USEDLQ", movers, "YES"},
	{"SPLPROT", anyChannel, "PASSTHRU"},
	{"TRPTYPE", anyChannel + " LISTENER", "TCP"},
	{"REPOS REPOSNL PARENT CLWLEXIT SSLCRLNL SSLCRYP CUSTOM", "QMGR", ""},
	{"SSLFIPS", "QMGR", "NO"},
	{"SUITEB", "QMGR", "NONE"},
	{"CERTVPOL", "QMGR", "ANY"},
	{"AUTHTYPE", "AUTHINFO", "IDPWOS"},
	{"SSLCERTI CUSTOM", "CHLAUTH", ""},
}

// meaningless are accepted with any value, and forgotten.
var meaningless = []struct{ names, on string }{
	{"ACCTQ CFSTRUCT CLWLPRTY CLWLRANK CLWLUSEQ CMDSCOPE DEFBIND DEFPRESP DEFREADA DISTL HARDENBO IMGRCOVQ INDXTYPE " +
		"MONQ NOHARDENBO OTELPCTL OTELTRAC PROPCTL QDEPTHHI QDEPTHLO QDPHIEV QDPLOEV QDPMAXEV QSGDISP " +
		"QSVCIEV QSVCINT RETINTVL SCOPE STATQ STGCLASS", anyQueue},
	{"PROCESS TRIGDATA TRIGDPTH TRIGMPRI TRIGTYPE", "QMODEL QALIAS QREMOTE"},
	{"CMDSCOPE QSGDISP", "PROCESS"},
	{"DEFSOPT MAXFSIZE NOSHARE NPMCLASS SHARE STRMQOS", "QALIAS QREMOTE"},
	{"INITQ NOTRIGGER TRIGGER USAGE", "QMODEL"},
	{"BATCHHB BATCHINT BATCHLIM BATCHSZ CERTLABL CMDSCOPE COMPHDR CONVERT DEFCDISP KAINT LONGRTY LONGTMR MAXMSGL MCANAME MCATYPE MODENAME " +
		"MONCHL MRDATA MRRTY MRTMR MSGDATA NPMSPEED PASSWORD PROPCTL QSGDISP RCVDATA SCYDATA SENDDATA SEQWRAP SHARECNV SHORTRTY SHORTTMR " +
		"STATCHL TPNAME USERID", anyChannel},
	{"COMPMSG DISCINT HBINT", "SVRCONN"},
	{"MCAUSER", "SDR"},
	{"ADAPTER BACKLOG COMMANDS LOCLNAME NTBNAMES SESSIONS SOCKET TPNAME", "LISTENER"},
	{"ACCTCONO ACCTINT ACCTMQI ACCTQ ACTIVREC ACTVCONO ACTVTRC AUTHOREV AUTHEVSC CCSID CERTLABL CHAD CHADEV CHADEXIT CHLEV CLWLDATA CLWLLEN CLWLMRUC " +
		"CLWLUSEQ CMDEV CMDSCOPE CONFIGEV DEFCLXQ IMGINTVL IMGLOGLN IMGRCOVO IMGRCOVQ IMGSCHED INHIBTEV INITKEY IPADDRV KEYRPWD LOCALEV LOGGEREV " +
		"MARKINT MAXHANDS MAXMSGL MAXPROPL MAXUMSGS MONACLS MONCHL MONQ OTELPCTL OTELTRAC PERFMEV PSCLUS PSMODE PSNPMSG PSNPRES PSRTYCNT " +
		"PSSYNCPT REMOTEEV REVDNS ROUTEREC SCHINIT SCMDSERV SSLEV SSLRKEYC STATACLS STATCHL " +
		"STATINT STATMQI STATQ STRSTPEV TREELIFE", "QMGR"},
	{"AUTHENMD CMDSCOPE FAILDLAY QSGDISP", "AUTHINFO"},
	{"CMDSCOPE", "CHLAUTH"},
	{"CLROUTE CMDSCOPE DEFPRESP NPMSGDLV PMSGDLV PROXYSUB PUBSCOPE QSGDISP SUBSCOPE USEDLQ", "TOPIC"},
	{"CMDSCOPE DESTCORL PUBACCT PUBAPPID SUBSCOPE VARUSER", "SUB"},
}

// restrictions are the attributes that keep callers out: see lockout.go.
const restrictions = "ADDRLIST AUTHRMV CERTVPOL CHCKCLNT CHCKLOCL CHLAUTH CONNAUTH IPADDR MAXINST MAXINSTC MCAUSER MSGEXIT PUTAUT RCVEXIT SCYEXIT SENDEXIT " +
	"SSLCAUTH SSLCIPH SSLCRLNL SSLFIPS SSLPEER SUITEB USERLIST USERSRC"

// restrictingKeys are those of Barge's own that do.
const restrictingKeys = "allow ca certificate crl login_required partner peers revoked tls user"

// The objects and verbs of IBM MQ that Barge lacks.
const (
	lackedObjects = "APSTATUS ARCHIVE BUFFPOOL CFSTATUS CFSTRUCT CHINIT CLUSQMGR CLUSTER CMDSERV COMMINFO " +
		"ENTAUTH AUTHSERV LOG MAXSMSGS NAMELIST " +
		"POLICY PSID PUBSUB QSTATS SERVICE SMDS STGCLASS SVSTATUS SYSTEM TCLUSTER THREAD TRACE USAGE"
	lackedChannels = "AMQP CLNTCONN CLUSRCVR CLUSSDR MQTT"
	lackedVerbs    = "ARCHIVE BACKUP MOVE PURGE RECOVER RESUME RVERIFY SUSPEND"
)
