#include "target.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "json.h"
#include "structure.h"

enum { MAX_TABLE = 16 << 20, MAX_CREDENTIAL = 1024, MAX_URL = 4096 };

static span variable(const char *name) { return text(secure_getenv(name)); }

void target_free(target *t) {
	if (t->password.data != NULL) {
		explicit_bzero(t->password.data, t->password.length);
	}
	for (size_t i = 0; i < MAX_ROUTES; i++) {
		buffer_free(&t->routes[i].channel);
		buffer_free(&t->routes[i].addresses);
		buffer_free(&t->routes[i].peer);
	}
	buffer *all[] = {&t->manager, &t->directory, &t->user, &t->password, &t->repository};
	for (size_t i = 0; i < COUNT(all); i++) {
		buffer_free(all[i]);
	}
}

static bool same(const buffer *a, const buffer *b) { return equal(content(a), content(b)); }

bool target_is_same(const target *a, const target *b) {
	const route *x = &a->routes[0];
	const route *y = &b->routes[0];
	return same(&a->directory, &b->directory) && same(&x->addresses, &y->addresses) && same(&x->channel, &y->channel) &&
		   x->secure == y->secure && same(&a->user, &b->user) && same(&a->repository, &b->repository);
}

// The places of managers, and the way that a name is written there, are those of ipc/home.

static void append_root(buffer *path, int place) {
	span state = variable("XDG_STATE_HOME");
	if ((place == 0) == (geteuid() == 0)) {
		append(path, text("/var/lib/barge/"));
	} else if (begins(state, "/")) {
		append_format(path, "%.*s/barge/", SPAN(state));
	} else {
		append_format(path, "%.*s/.local/state/barge/", SPAN(variable("HOME")));
	}
}

static bool is_directory(buffer *path) {
	struct stat status;
	return stat(string_of(path), &status) == 0 && S_ISDIR(status.st_mode);
}

static bool find_entry(buffer *directory, span entry) {
	for (int place = 0; place < 2; place++) {
		buffer_clear(directory);
		append_root(directory, place);
		append(directory, entry);
		if (is_directory(directory)) {
			return true;
		}
	}
	return false;
}

static bool find_named(buffer *directory, span manager) {
	SCOPED buffer entry = {0};
	for (size_t i = 0; i < manager.length; i++) {
		uint8_t c = manager.data[i];
		if (c == '/' || c == '%' || (c == '.' && i == 0)) {
			append_format(&entry, "%%%02X", c);
		} else {
			append_byte(&entry, c);
		}
	}
	return find_entry(directory, content(&entry));
}

static bool find_only(buffer *directory) {
	int found = 0;
	for (int place = 0; place < 2; place++) {
		SCOPED buffer path = {0};
		append_root(&path, place);
		size_t root = path.length;
		DIR *entries = opendir(string_of(&path));
		if (entries == NULL) {
			continue;
		}
		for (const struct dirent *e = readdir(entries); e != NULL; e = readdir(entries)) {
			path.length = root;
			append(&path, text(e->d_name));
			if (e->d_name[0] != '.' && strcmp(e->d_name, "lost+found") != 0 && is_directory(&path)) {
				found++;
				buffer_clear(directory);
				append(directory, content(&path));
			}
		}
		closedir(entries);
	}
	return found == 1;
}

static outcome find_local(target *t, span manager) {
	if (manager.length > 0 && find_named(&t->directory, manager)) {
		return 0;
	}
	span chosen = variable("BARGE_DIR");
	if (chosen.length > 0) {
		buffer_clear(&t->directory);
		append(&t->directory, chosen);
		return 0;
	}
	if (manager.length > 0) {
		return explain(MQRC_Q_MGR_NAME_ERROR,
			"no manager here is named %.*s: set BARGE_DIR to its directory, "
			"or MQSERVER to its address",
			SPAN(manager));
	}
	if (find_entry(&t->directory, text(".default")) || find_only(&t->directory)) {
		return 0;
	}
	return explain(MQRC_Q_MGR_NAME_ERROR, "there is no default manager: name one, or set BARGE_DIR");
}

static outcome use_definition(target *t, const void *callers) {
	MQCD cd = {MQCD_CLIENT_CONN_DEFAULT};
	TRY(copy_in(&CD, callers, &cd));
	span exits[] = {NAME_IN(cd.SecurityExit), NAME_IN(cd.SendExit), NAME_IN(cd.ReceiveExit)};
	if (exits[0].length + exits[1].length + exits[2].length > 0 || cd.SendExitsDefined + cd.ReceiveExitsDefined > 0) {
		return explain(MQRC_FUNCTION_NOT_SUPPORTED, "channel exits are not run: use TLS and a password");
	}
	route *r = &t->routes[t->route_count++];
	append(&r->channel, NAME_IN(cd.ChannelName));
	append(&r->addresses, cd.Version == 1 ? NAME_IN(cd.ShortConnectionName) : NAME_IN(cd.ConnectionName));
	r->secure = NAME_IN(cd.SSLCipherSpec).length > 0;
	t->reconnects = cd.DefReconnect == MQRCN_YES || cd.DefReconnect == MQRCN_Q_MGR;
	if (cd.SSLPeerNamePtr != NULL && cd.SSLPeerNameLength > 0) {
		append(&r->peer, name_in(cd.SSLPeerNamePtr, (size_t)cd.SSLPeerNameLength));
	}
	return r->addresses.length > 0 ? 0 : explain(MQRC_CD_ERROR, "the MQCD needs a ConnectionName");
}

static outcome use_server(target *t, span server) {
	route *r = &t->routes[t->route_count++];
	append(&r->channel, cut(&server, '/'));
	if (!is_in_any_case(cut(&server, '/'), "TCP") || server.length == 0) {
		return explain(MQRC_Q_MGR_NAME_ERROR, "MQSERVER is not of the form CHANNEL/TCP/HOST(PORT)");
	}
	append(&r->addresses, server);
	return 0;
}

static void use_entry(target *t, span channel) {
	route *r = &t->routes[t->route_count++];
	span security = json_member(channel, "transmissionSecurity");
	span reconnect = json_member(json_member(channel, "connectionManagement"), "reconnect");
	t->reconnects |= is(json_member(reconnect, "enabled"), "true");
	json_text(&r->channel, json_member(channel, "name"));
	json_text(&r->peer, json_member(security, "certificatePeerName"));
	r->secure = json_member(security, "cipherSpecification").length > strlen("\"\"");
	span hosts = json_member(json_member(channel, "clientConnection"), "connection");
	for (span host = json_next(&hosts); host.length > 0; host = json_next(&hosts)) {
		span port = json_member(host, "port");
		append(&r->addresses, text(r->addresses.length > 0 ? "," : ""));
		json_text(&r->addresses, json_member(host, "host"));
		append_format(&r->addresses, "(%.*s)", SPAN(port.length > 0 ? port : text("1414")));
	}
}

outcome target_in_table(target *t, span table, span manager) {
	span channels = json_member(json_parse(table), "channel");
	if (channels.length == 0) {
		return explain(MQRC_CCDT_URL_ERROR, "the channel table is not JSON with a \"channel\" list: "
											"a binary table is not read, so write it as JSON");
	}
	span wanted = after(manager, begins(manager, "*") ? 1 : 0);
	for (span channel = json_next(&channels); channel.length > 0; channel = json_next(&channels)) {
		SCOPED buffer name = {0};
		json_text(&name, json_member(json_member(channel, "clientConnection"), "queueManager"));
		if (!equal(content(&name), wanted) || !is(json_member(channel, "type"), "\"clientConnection\"")) {
			continue;
		}
		if (t->route_count == MAX_ROUTES) {
			return explain(MQRC_CCDT_URL_ERROR, "a channel table may have %d entries for one manager", MAX_ROUTES);
		}
		use_entry(t, channel);
	}
	if (t->route_count == 0) {
		return explain(MQRC_Q_MGR_NAME_ERROR, "the channel table has no entry for the manager '%.*s'", SPAN(wanted));
	}
	return 0;
}

static outcome use_table(target *t, span url, span manager) {
	enum { STEP = 64 << 10 };
	SCOPED buffer path = {0};
	SCOPED buffer table = {0};
	append(&path, after(url, begins(url, "file://") ? strlen("file://") : 0));
	if (contains(content(&path), "://")) {
		return explain(MQRC_CCDT_URL_ERROR, "a channel table is read only from a file: copy it here");
	}
	int file = open(string_of(&path), O_RDONLY | O_CLOEXEC);
	if (file < 0) {
		return explain(MQRC_CCDT_URL_ERROR, "cannot read the channel table %s: %m", string_of(&path));
	}
	for (ssize_t n = 1; n > 0 && table.length <= MAX_TABLE && buffer_room(&table, STEP) != NULL;) {
		n = TEMP_FAILURE_RETRY(read(file, table.data + table.length, STEP));
		table.length += n > 0 ? (size_t)n : 0;
	}
	close(file);
	if (table.length > MAX_TABLE) {
		return explain(MQRC_CCDT_URL_ERROR, "a channel table may have 16 MiB at most");
	}
	return target_in_table(t, content(&table), manager);
}

static outcome find_place(target *t, span manager, const MQCNO *cno, const void *callers) {
	if (cno->Options & MQCNO_LOCAL_BINDING) {
		return find_local(t, manager);
	}
	const void *definition = located(callers, cno->ClientConnPtr, cno->ClientConnOffset);
	if (definition != NULL) {
		return use_definition(t, definition);
	}
	const char *url = located(callers, cno->CCDTUrlPtr, cno->CCDTUrlOffset);
	if (url != NULL && cno->CCDTUrlLength > 0) {
		return use_table(t, name_in(url, least((size_t)cno->CCDTUrlLength, MAX_URL)), manager);
	}
	if (variable("MQSERVER").length > 0) {
		return use_server(t, variable("MQSERVER"));
	}
	if (variable("MQCCDTURL").length > 0) {
		return use_table(t, variable("MQCCDTURL"), manager);
	}
	if (variable("MQCHLLIB").length > 0) {
		SCOPED buffer path = {0};
		span file = variable("MQCHLTAB").length > 0 ? variable("MQCHLTAB") : text("AMQCLCHL.TAB");
		append_format(&path, "%.*s/%.*s", SPAN(variable("MQCHLLIB")), SPAN(file));
		return use_table(t, content(&path), manager);
	}
	return find_local(t, manager);
}

static outcome use_credential(buffer *b, const char *start, MQLONG length) {
	if (length < 0 || length > MAX_CREDENTIAL || (length > 0 && start == NULL)) {
		return explain(MQRC_CSP_ERROR, "a user or a password needs an address, and at most %d bytes", MAX_CREDENTIAL);
	}
	append(b, span_of(start, length > 0 ? strnlen(start, (size_t)length) : 0));
	return 0;
}

static outcome use_credentials(target *t, const void *callers) {
	MQCSP csp = {MQCSP_DEFAULT};
	if (callers != NULL) {
		TRY(copy_in(&CSP, callers, &csp));
	}
	switch (csp.AuthenticationType) {
	case MQCSP_AUTH_NONE:
		append(&t->user, variable("BARGE_USER"));
		append(&t->password, variable("BARGE_PASSWORD"));
		return 0;
	case MQCSP_AUTH_USER_ID_AND_PWD:
		TRY(use_credential(&t->user, located(callers, csp.CSPUserIdPtr, csp.CSPUserIdOffset), csp.CSPUserIdLength));
		return use_credential(
			&t->password, located(callers, csp.CSPPasswordPtr, csp.CSPPasswordOffset), csp.CSPPasswordLength);
	case MQCSP_AUTH_ID_TOKEN:
		return explain(MQRC_FUNCTION_NOT_SUPPORTED, "tokens are not taken: use a password or a certificate");
	default:
		return MQRC_CSP_ERROR;
	}
}

static outcome use_repository(target *t, const void *callers) {
	MQSCO sco = {MQSCO_DEFAULT};
	if (callers != NULL) {
		TRY(copy_in(&SCO, callers, &sco));
	}
	if (sco.AuthInfoRecCount != 0) {
		return explain(MQRC_FUNCTION_NOT_SUPPORTED, "the library does not check for revoked certificates");
	}
	span named = NAME_IN(sco.KeyRepository);
	append(&t->repository, named.length > 0 ? named : variable("MQSSLKEYR"));
	return 0;
}

outcome target_find(target *t, span manager, const MQCNO *options, const void *callers) {
	TRY(find_place(t, manager, options, callers));
	TRY(use_credentials(t, located(callers, options->SecurityParmsPtr, options->SecurityParmsOffset)));
	TRY(use_repository(t, located(callers, options->SSLConfigPtr, options->SSLConfigOffset)));
	span program = NAME_IN(options->ApplName);
	SET_NAME(t->program, program.length > 0 ? program : text(program_invocation_short_name));
	if (!begins(manager, "*")) {
		append(&t->manager, manager);
	}
	for (size_t i = 0; i < t->route_count; i++) {
		t->routes[i].secure |= variable("BARGE_TLS").length > 0;
		TRY(buffer_outcome(&t->routes[i].peer));
	}
	t->reconnects |= variable("BARGE_RECONNECT").length > 0;
	t->reconnects |= (options->Options & (MQCNO_RECONNECT | MQCNO_RECONNECT_Q_MGR)) != 0;
	t->reconnects &= (options->Options & MQCNO_RECONNECT_DISABLED) == 0;
	return buffer_outcome(&t->manager) | buffer_outcome(&t->repository);
}
