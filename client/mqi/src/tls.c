#include "tls.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <pthread.h>

// These are of OpenSSL 3's interface, so that the build needs none of its files.
#define FUNCTIONS(F)                                                          \
	F(const void *, TLS_client_method, void)                                  \
	F(void *, SSL_CTX_new, const void *)                                      \
	F(void, SSL_CTX_free, void *)                                             \
	F(long, SSL_CTX_ctrl, void *, int, long, void *)                          \
	F(void, SSL_CTX_set_verify, void *, int, void *)                          \
	F(void, SSL_CTX_set_default_passwd_cb_userdata, void *, const void *)     \
	F(int, SSL_CTX_set_default_verify_paths, void *)                          \
	F(int, SSL_CTX_load_verify_locations, void *, const char *, const char *) \
	F(int, SSL_CTX_use_certificate_chain_file, void *, const char *)          \
	F(int, SSL_CTX_use_PrivateKey_file, void *, const char *, int)            \
	F(void *, SSL_new, void *)                                                \
	F(void, SSL_free, void *)                                                 \
	F(long, SSL_ctrl, void *, int, long, const void *)                        \
	F(void, SSL_set_bio, void *, void *, void *)                              \
	F(int, SSL_set1_host, void *, const char *)                               \
	F(void *, SSL_get0_param, void *)                                         \
	F(int, SSL_connect, void *)                                               \
	F(int, SSL_read, void *, void *, int)                                     \
	F(int, SSL_write, void *, const void *, int)                              \
	F(int, SSL_get_error, const void *, int)                                  \
	F(long, SSL_get_verify_result, const void *)                              \
	F(void *, SSL_get0_peer_certificate, const void *)                        \
	F(int, X509_VERIFY_PARAM_set_flags, void *, unsigned long)                \
	F(const char *, X509_verify_cert_error_string, long)                      \
	F(void *, X509_get_subject_name, const void *)                            \
	F(int, X509_NAME_get_text_by_NID, const void *, int, char *, int)         \
	F(int, OBJ_sn2nid, const char *)                                          \
	F(const void *, BIO_s_mem, void)                                          \
	F(void *, BIO_new, const void *)                                          \
	F(int, BIO_read, void *, void *, int)                                     \
	F(int, BIO_write, void *, const void *, int)                              \
	F(void, ERR_clear_error, void)

enum {
	SET_HOST_NAME = 55,
	SET_LOWEST_VERSION = 123,
	TLS_1_2 = 0x0303,
	VERIFY_PEER = 1,
	PARTIAL_CHAIN = 0x80000,
	PEM = 1,
	WANTS_READ = 2,
	RECORD = 16 << 10,
};

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)

static bool loaded;

static bool find(void *library, const char *name, void *function) {
	void *found = dlsym(library, name);
	memcpy(function, &found, sizeof(found));
	return found != NULL;
}

static void load(void) {
	void *library = dlopen("libssl.so.3", RTLD_NOW | RTLD_LOCAL);
	loaded = library != NULL;
#define FIND(result, name, ...) loaded = loaded && find(library, #name, (void *)&name);
	FUNCTIONS(FIND)
}

struct tls {
	void *context;
	void *ssl;
	void *in, *out; // ssl owns them
};

void tls_free(tls *session) {
	if (session != NULL) {
		SSL_free(session->ssl);
		SSL_CTX_free(session->context);
		free(session);
	}
}

static outcome use_repository(void *context, target *t) {
	SCOPED buffer file = {0};
	append_format(&file, "%s.pem", string_of(&t->repository));
	if (SSL_CTX_load_verify_locations(context, string_of(&file), NULL) != 1) {
		return explain(
			MQRC_KEY_REPOSITORY_ERROR, "cannot read %s: put the certificates to trust there, as PEM", string_of(&file));
	}
	SSL_CTX_set_default_passwd_cb_userdata(context, ""); // or it would ask at the terminal
	if (SSL_CTX_use_PrivateKey_file(context, string_of(&file), PEM) != 1) {
		return 0; // the program has no certificate of its own
	}
	if (SSL_CTX_use_certificate_chain_file(context, string_of(&file)) != 1 ||
		SSL_CTX_use_PrivateKey_file(context, string_of(&file), PEM) != 1) {
		return explain(
			MQRC_KEY_REPOSITORY_ERROR, "the first certificate in %s is not that of its key", string_of(&file));
	}
	return 0;
}

static outcome prepare(tls *s, target *t, const char *host) {
	s->context = SSL_CTX_new(TLS_client_method());
	if (s->context == NULL) {
		return MQRC_SSL_INITIALIZATION_ERROR;
	}
	SSL_CTX_ctrl(s->context, SET_LOWEST_VERSION, TLS_1_2, NULL);
	SSL_CTX_set_verify(s->context, VERIFY_PEER, NULL);
	bool has_repository = t->repository.length > 0;
	if (has_repository) {
		TRY(use_repository(s->context, t));
	} else {
		SSL_CTX_set_default_verify_paths(s->context);
	}
	s->ssl = SSL_new(s->context);
	if (s->ssl == NULL) {
		return MQRC_SSL_INITIALIZATION_ERROR;
	}
	s->in = BIO_new(BIO_s_mem());
	s->out = BIO_new(BIO_s_mem());
	SSL_set_bio(s->ssl, s->in, s->out);
	struct in6_addr number;
	if (inet_pton(AF_INET, host, &number) != 1 && inet_pton(AF_INET6, host, &number) != 1) {
		SSL_ctrl(s->ssl, SET_HOST_NAME, 0, host);
	}
	// As with IBM MQ, a repository vouches for any host. The system's authorities vouch for too many.
	int set = has_repository ? X509_VERIFY_PARAM_set_flags(SSL_get0_param(s->ssl), PARTIAL_CHAIN)
							 : SSL_set1_host(s->ssl, host);
	return set == 1 && s->in != NULL && s->out != NULL ? 0 : MQRC_SSL_INITIALIZATION_ERROR;
}

outcome tls_begin(target *t, const char *host, tls **session) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load);
	if (!loaded) {
		return explain(MQRC_SSL_INITIALIZATION_ERROR, "TLS needs libssl.so.3: install OpenSSL 3");
	}
	*session = calloc(1, sizeof(tls));
	return *session == NULL ? MQRC_STORAGE_NOT_AVAILABLE : prepare(*session, t, host);
}

// has_attribute takes one part of a peer name, such as CN=hq*.
static bool has_attribute(const void *subject, span wanted) {
	SCOPED buffer name = {0};
	SCOPED buffer pattern = {0};
	char value[256];
	append(&name, trim(cut(&wanted, '=')));
	append(&pattern, trim(wanted));
	int length = X509_NAME_get_text_by_NID(subject, OBJ_sn2nid(string_of(&name)), value, sizeof(value));
	return length >= 0 && (size_t)length == strlen(value) && fnmatch(string_of(&pattern), value, FNM_CASEFOLD) == 0;
}

outcome tls_shake(tls *session, span peer, bool *done) {
	ERR_clear_error();
	int result = SSL_connect(session->ssl);
	*done = result == 1;
	if (!*done && SSL_get_error(session->ssl, result) != WANTS_READ) {
		long distrust = SSL_get_verify_result(session->ssl);
		return explain(MQRC_SSL_INITIALIZATION_ERROR, "the TLS handshake failed: %s",
			distrust != 0 ? X509_verify_cert_error_string(distrust) : "check that the listener has tls = true");
	}
	for (span rest = peer; *done && rest.length > 0;) {
		if (!has_attribute(X509_get_subject_name(SSL_get0_peer_certificate(session->ssl)), cut(&rest, ','))) {
			return explain(MQRC_SSL_PEER_NAME_MISMATCH, "the manager's certificate is not for %.*s", SPAN(peer));
		}
	}
	return 0;
}

bool tls_feed(tls *session, span sealed) {
	return BIO_write(session->in, sealed.data, (int)sealed.length) == (int)sealed.length;
}

bool tls_open(tls *session, buffer *plain) {
	ERR_clear_error();
	while (buffer_room(plain, RECORD) != NULL) {
		int n = SSL_read(session->ssl, plain->data + plain->length, RECORD);
		if (n <= 0) {
			return SSL_get_error(session->ssl, n) == WANTS_READ;
		}
		plain->length += (size_t)n;
	}
	return false;
}

bool tls_seal(tls *session, span plain, buffer *sealed) {
	if (plain.length > 0 && SSL_write(session->ssl, plain.data, (int)plain.length) != (int)plain.length) {
		return false;
	}
	while (buffer_room(sealed, RECORD) != NULL) {
		int n = BIO_read(session->out, sealed->data + sealed->length, RECORD);
		if (n <= 0) {
			return true;
		}
		sealed->length += (size_t)n;
	}
	return false;
}
