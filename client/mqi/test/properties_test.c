#include "cases.h"

static const struct {
	const char *name;
	MQLONG type, size;
	const void *value;
} samples[] = {
	{"text", MQTYPE_STRING, 8, "<a & \xc3\xa9>"},
	{"yes", MQTYPE_BOOLEAN, 4, &(const MQBOOL){1}},
	{"tiny", MQTYPE_INT8, 1, &(const MQINT8){-128}},
	{"small", MQTYPE_INT16, 2, &(const MQINT16){-300}},
	{"count", MQTYPE_INT32, 4, &(const MQLONG){70000}},
	{"large", MQTYPE_INT64, 8, &(const MQINT64){-5000000000}},
	{"single", MQTYPE_FLOAT32, 4, &(const float){0.1F}},
	{"double", MQTYPE_FLOAT64, 8, &(const double){1e-300 / 3}},
	{"bytes", MQTYPE_BYTE_STRING, 3, "\0\xff\n"},
	{"nothing", MQTYPE_NULL, 0, ""},
	{"shop.till.number", MQTYPE_STRING, 0, ""},
};
enum { SAMPLES = sizeof(samples) / sizeof(samples[0]) };

static MQHMSG handle_of_samples(void) {
	MQHMSG h = new_handle();
	for (size_t i = 0; i < SAMPLES; i++) {
		set_property(h, samples[i].name, samples[i].type, samples[i].size, samples[i].value);
	}
	return h;
}

static void check_samples(MQHMSG h) {
	char returned[32];
	MQIMPO impo = {MQIMPO_DEFAULT};
	MQPD pd = {MQPD_DEFAULT};
	MQLONG type = 0;
	impo.ReturnedName = (MQCHARV){returned, 0, sizeof(returned), 0, MQCCSI_APPL};
	for (size_t i = 0; i < SAMPLES; i++, impo.Options = MQIMPO_INQ_NEXT) {
		OK(MQINQMP, c, h, &impo, &STRING("%"), &pd, &type, sizeof(body), body, &length);
		CHECK(impo.ReturnedName.VSLength == (MQLONG)strlen(samples[i].name));
		CHECK(memcmp(returned, samples[i].name, strlen(samples[i].name)) == 0 && type == samples[i].type);
		CHECK(length == samples[i].size && memcmp(body, samples[i].value, (size_t)length) == 0);
	}
	FAILS(MQRC_PROPERTY_NOT_AVAILABLE, MQINQMP, c, h, &impo, &STRING("%"), &pd, &type, sizeof(body), body, &length);
}

static void put_with(MQHMSG h, const char *s) {
	MQPMO *pmo = PMO(0);
	pmo->OriginalMsgHandle = h;
	OK(MQPUT, c, q, fresh(), pmo, TEXT(s));
}

static MQHMSG get_with_handle(const char *s) {
	MQGMO *gmo = GMO(MQGMO_PROPERTIES_IN_HANDLE);
	gmo->MsgHandle = new_handle();
	OK(MQGET, ANY(q, gmo));
	CHECK(BODY_IS(s) && IS(got.Format, MQFMT_STRING));
	return gmo->MsgHandle;
}

CASE(properties_by_handle) {
	put_with(handle_of_samples(), "x");
	EXPECT(q, MQGMO_BROWSE_FIRST | MQGMO_NO_PROPERTIES, "x");
	check_samples(get_with_handle("x"));
}

CASE(properties_as_rfh2) {
	put_with(handle_of_samples(), "x");
	OK(MQGET, ANY(q, GMO(0)));
	MQRFH2 rfh2;
	memcpy(&rfh2, body, sizeof(rfh2));
	CHECK(IS(got.Format, MQFMT_RF_HEADER_2) && IS(rfh2.Format, MQFMT_STRING));
	CHECK(rfh2.StrucLength == length - 1 && rfh2.StrucLength % 4 == 0 && body[length - 1] == 'x');
	const char *start = "<usr><text>&lt;a &amp; \xc3\xa9&gt;";
	CHECK(memcmp(body + sizeof(rfh2) + 4, start, strlen(start)) == 0);
	MQMD md = got;
	OK(MQPUT, c, q, &md, PMO(0), length, body);
	FAILS(MQRC_RFH_ERROR, MQPUT, c, q, &md, PMO(0), length - 2, body);
	body[sizeof(rfh2) + 4 + 1] = 'x';
	FAILS(MQRC_RFH_FORMAT_ERROR, MQPUT, c, q, &md, PMO(0), length, body);
	check_samples(get_with_handle("x"));
}

CASE(properties_through_buffers) {
	MQHMSG from = handle_of_samples();
	MQHMSG to = new_handle();
	MQMHBO mhbo = {MQMHBO_DEFAULT};
	FAILS(MQRC_PROPERTY_VALUE_TOO_BIG, MQMHBUF, c, from, &mhbo, &STRING("%"), fresh(), 10, body, &length);
	OK(MQMHBUF, c, from, &mhbo, &STRING("%"), &got, length, body, &length);
	body[length] = 'x';
	OK(MQBUFMH, c, to, &(MQBMHO){MQBMHO_DEFAULT}, &got, length + 1, body, &length);
	CHECK(BODY_IS("x") && IS(got.Format, MQFMT_STRING));
	check_samples(to);
}

CASE(properties_converted_and_deleted) {
	MQHMSG h = handle_of_samples();
	MQIMPO impo = {MQIMPO_DEFAULT};
	MQPD pd = {MQPD_DEFAULT};
	impo.Options = MQIMPO_CONVERT_TYPE;
	OK(MQINQMP, c, h, &impo, &STRING("usr.single"), &pd, &(MQLONG){MQTYPE_STRING}, sizeof(body), body, &length);
	CHECK(BODY_IS("0.1"));
	FAILS(MQRC_PROP_CONV_NOT_SUPPORTED, MQINQMP, c, h, &impo, &STRING("count"), &pd, &(MQLONG){MQTYPE_INT8}, 8, body,
		&length);
	FAILS(MQRC_PROP_NUMBER_FORMAT_ERROR, MQINQMP, c, h, &impo, &STRING("text"), &pd, &(MQLONG){MQTYPE_INT8}, 8, body,
		&length);
	FAILS(MQRC_PROPERTY_VALUE_TOO_BIG, MQINQMP, c, h, &impo, &STRING("text"), &pd, &(MQLONG){0}, 2, body, &length);
	CHECK(length == 8);
	OK(MQDLTMP, c, h, &(MQDMPO){MQDMPO_DEFAULT}, &STRING("text"));
	WARNS(MQRC_PROPERTY_NOT_AVAILABLE, MQDLTMP, c, h, &(MQDMPO){MQDMPO_DEFAULT}, &STRING("text"));
	MQHMSG stale = h;
	OK(MQDLTMH, c, &h, &(MQDMHO){MQDMHO_DEFAULT});
	new_handle();
	FAILS(MQRC_HMSG_ERROR, MQDLTMP, c, stale, &(MQDMPO){MQDMPO_DEFAULT}, &STRING("yes"));
}

CASE(selectors) {
	put(0, "plain");
	put_with(handle_of_samples(), "chosen");
	MQOD od = queue_named(name);
	od.Version = MQOD_VERSION_4;
	od.SelectionString = STRING("count > 69999 AND yes");
	MQHOBJ in = 0;
	OK(MQOPEN, c, &od, MQOO_INPUT_SHARED | MQOO_BROWSE, &in);
	EXPECT(in, MQGMO_NO_PROPERTIES | MQGMO_BROWSE_FIRST, "chosen");
	EXPECT(in, MQGMO_NO_PROPERTIES, "chosen");
	EXPECT_NONE(in, 0);
	od.SelectionString = STRING("count >");
	OK(MQOPEN, c, &od, MQOO_INPUT_SHARED, &in);
	FAILS(MQRC_SELECTOR_SYNTAX_ERROR, MQGET, ANY(in, GMO(0)));
}

CASE(rfh2_that_properties_cannot_hold_is_kept) {
	const char *folders[] = {"<a><l><s>A</s><q>1</q></l></a>  ", "<usr><x id='7'>A</x></usr>      "};
	for (size_t i = 0; i < 2; i++) {
		struct {
			MQRFH2 fixed;
			MQLONG size;
			char folder[32];
		} sent = {{MQRFH2_DEFAULT}, 32, ""};
		sent.fixed.StrucLength = sizeof(sent);
		SET(sent.folder, folders[i]);
		MQMD md = text_descriptor();
		SET(md.Format, MQFMT_RF_HEADER_2);
		OK(MQPUT, c, q, &md, PMO(0), sizeof(sent), &sent);
		OK(MQGET, ANY(q, GMO(0)));
		CHECK(IS(got.Format, MQFMT_RF_HEADER_2) && length == sizeof(sent) && memcmp(body, &sent, sizeof(sent)) == 0);
	}
}
