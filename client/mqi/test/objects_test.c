#include "cases.h"

CASE(exclusive_input) {
	MQOD od = queue_named(name);
	MQHOBJ alone = 0;
	FAILS(MQRC_OBJECT_IN_USE, MQOPEN, c, &od, MQOO_INPUT_EXCLUSIVE, &alone);
	OK(MQCLOSE, c, &q, MQCO_NONE);
	CHECK(q == MQHO_UNUSABLE_HOBJ);
	MQHCONN other = connect_with(0);
	OK(MQOPEN, other, &od, MQOO_INPUT_EXCLUSIVE, &alone);
	FAILS(MQRC_OBJECT_IN_USE, MQOPEN, c, &od, MQOO_INPUT_AS_Q_DEF, &q);
	OK(MQDISC, &other);
	OK(MQOPEN, c, &od, MQOO_INPUT_AS_Q_DEF, &q);
}

CASE(dynamic_queues) {
	MQOD od = queue_named("TEMPORARY");
	od.Version = MQOD_VERSION_3;
	MQHOBJ made = 0;
	OK(MQOPEN, c, &od, MQOO_INPUT_EXCLUSIVE, &made);
	CHECK(
		memcmp(od.ObjectName, "AMQ.", 4) == 0 && SAME(od.ObjectName, od.ResolvedQName) && IS(od.ObjectQMgrName, "QM1"));
	MQHOBJ out = 0;
	OK(MQOPEN, c, &od, MQOO_OUTPUT, &out);
	OK(MQPUT1, c, &od, fresh(), PMO(0), TEXT("x"));
	EXPECT(made, 0, "x");
	OK(MQCLOSE, c, &made, MQCO_NONE);
	FAILS(MQRC_Q_DELETED, MQPUT, c, out, fresh(), PMO(0), TEXT("x"));
	OK(MQCLOSE, c, &out, MQCO_NONE);
	FAILS(MQRC_UNKNOWN_OBJECT_NAME, MQPUT1, c, &od, fresh(), PMO(0), TEXT("x"));

	put(0, "x");
	FAILS(MQRC_Q_NOT_EMPTY, MQCLOSE, c, &q, MQCO_DELETE);
	OK(MQCLOSE, c, &q, MQCO_DELETE_PURGE);
	od = queue_named(name);
	FAILS(MQRC_UNKNOWN_OBJECT_NAME, MQOPEN, c, &od, MQOO_INQUIRE, &q);
}

CASE(default_model) {
	MQHOBJ made = open_queue(c, "SYSTEM.DEFAULT.MODEL.QUEUE", MQOO_INPUT_EXCLUSIVE | MQOO_OUTPUT);
	OK(MQPUT, c, made, fresh(), PMO(0), TEXT("x"));
	EXPECT(made, 0, "x");
}

CASE(inquire_and_set) {
	MQLONG selectors[] = {MQIA_Q_TYPE, MQCA_Q_NAME, MQIA_MAX_MSG_LENGTH, MQIA_DEFINITION_TYPE, MQIA_INHIBIT_PUT};
	MQLONG values[5] = {0, 0, 0, -7, -7};
	MQCHAR48 text;
	WARNS(MQRC_INT_ATTR_COUNT_TOO_SMALL, MQINQ, c, q, 5, selectors, 3, values, sizeof(text), text);
	CHECK(values[0] == MQQT_LOCAL && values[1] == 4 << 20 && values[2] == MQQDT_PERMANENT_DYNAMIC && values[3] == -7);
	CHECK(IS(text, name));
	WARNS(MQRC_CHAR_ATTRS_TOO_SHORT, MQINQ, c, q, 5, selectors, 4, values, 4, text);
	FAILS(MQRC_SELECTOR_ERROR, MQINQ, c, q, 1, &(MQLONG){MQCA_Q_MGR_NAME}, 0, NULL, sizeof(text), text);
	FAILS(MQRC_SELECTOR_ERROR, MQSET, c, q, 1, selectors, 1, values, 0, NULL);

	MQHOBJ fixed = open_queue(c, "SETTABLE", EVERYTHING);
	MQLONG settings[] = {MQIA_INHIBIT_PUT, MQIA_INHIBIT_GET};
	FAILS(MQRC_INHIBIT_VALUE_ERROR, MQSET, c, fixed, 2, settings, 2, ((MQLONG[]){1, 2}), 0, NULL);
	OK(MQSET, c, fixed, 2, settings, 2, ((MQLONG[]){1, 1}), 0, NULL);
	FAILS(MQRC_PUT_INHIBITED, MQPUT, c, fixed, fresh(), PMO(0), TEXT("x"));
	FAILS(MQRC_GET_INHIBITED, MQGET, ANY(fixed, GMO(0)));
	OK(MQSET, c, fixed, 1, settings, 1, &(MQLONG){0}, 0, NULL);
	OK(MQINQ, c, fixed, 2, settings, 2, values, 0, NULL);
	CHECK(values[0] == MQQA_PUT_ALLOWED && values[1] == MQQA_GET_INHIBITED);

	MQOD od = {MQOD_DEFAULT};
	od.ObjectType = MQOT_Q_MGR;
	MQHOBJ manager = 0;
	OK(MQOPEN, c, &od, MQOO_INQUIRE, &manager);
	OK(MQINQ, c, manager, 1, &(MQLONG){MQCA_DEAD_LETTER_Q_NAME}, 0, NULL, sizeof(text), text);
	CHECK(IS(text, "SYSTEM.DEAD.LETTER.QUEUE"));
}

static void publish(const char *object, const char *topic, MQLONG options, MQLONG reason, const char *s) {
	MQOD od = queue_named(object);
	od.Version = MQOD_VERSION_4;
	od.ObjectType = MQOT_TOPIC;
	od.ObjectString = STRING(topic);
	MQHOBJ out = 0;
	OK(MQOPEN, c, &od, MQOO_OUTPUT, &out);
	ENDS(reason == 0 ? MQCC_OK : MQCC_WARNING, reason, MQPUT, c, out, fresh(),
		PMO(options | MQPMO_WARN_IF_NO_SUBS_MATCHED), TEXT(s));
	OK(MQCLOSE, c, &out, MQCO_NONE);
}

CASE(subscriptions) {
	publish("PRICES", "pears", MQPMO_RETAIN, MQRC_NO_SUBS_MATCHED, "retained");
	MQSD sd = {MQSD_DEFAULT};
	sd.Options = MQSO_CREATE | MQSO_MANAGED;
	sd.ObjectString = STRING("shop/prices/+");
	MQHOBJ in = MQHO_NONE;
	MQHOBJ sub = MQHO_NONE;
	OK(MQSUB, c, &sd, &in, &sub);
	publish("", "shop/prices/figs", 0, 0, "live");
	EXPECT(in, 0, "retained");
	MQGMO *gmo = GMO(0);
	gmo->MsgHandle = new_handle();
	OK(MQGET, ANY(in, gmo));
	MQLONG type = MQTYPE_AS_SET;
	OK(MQINQMP, c, gmo->MsgHandle, &(MQIMPO){MQIMPO_DEFAULT}, &STRING("MQTopicString"), &(MQPD){MQPD_DEFAULT}, &type,
		sizeof(body), body, &length);
	CHECK(BODY_IS("shop/prices/figs"));
	OK(MQCLOSE, c, &sub, MQCO_NONE);
	OK(MQCLOSE, c, &in, MQCO_NONE);
	publish("", "shop/prices/figs", 0, MQRC_NO_SUBS_MATCHED, "unheard");
}

CASE(durable_subscriptions) {
	MQSD sd = {MQSD_DEFAULT};
	sd.Options = MQSO_RESUME | MQSO_MANAGED | MQSO_DURABLE;
	sd.ObjectString = STRING("stock/#");
	MQHOBJ in = MQHO_NONE;
	MQHOBJ sub = MQHO_NONE;
	FAILS(MQRC_SUB_NAME_ERROR, MQSUB, c, &sd, &in, &sub);
	sd.SubName = STRING("STOCK");
	FAILS(MQRC_NO_SUBSCRIPTION, MQSUB, c, &sd, &in, &sub);
	sd.Options = MQSO_CREATE | MQSO_MANAGED | MQSO_DURABLE;
	OK(MQSUB, c, &sd, &in, &sub);
	OK(MQDISC, &c);
	c = connect_with(0);
	publish("", "stock/figs", 0, 0, "while away");
	FAILS(MQRC_SUB_ALREADY_EXISTS, MQSUB, c, &sd, &in, &sub);
	sd.Options |= MQSO_RESUME;
	OK(MQSUB, c, &sd, &in, &sub);
	EXPECT(in, 0, "while away");
	FAILS(MQRC_FUNCTION_NOT_SUPPORTED, MQSUBRQ, c, sub, MQSR_ACTION_PUBLICATION, &(MQSRO){MQSRO_DEFAULT});
	OK(MQCLOSE, c, &sub, MQCO_REMOVE_SUB);
	OK(MQCLOSE, c, &in, MQCO_NONE);
	publish("", "stock/figs", 0, MQRC_NO_SUBS_MATCHED, "unheard");
}

CASE(alias_has_no_depth) {
	MQHOBJ alias = open_queue(c, "ALIAS", MQOO_INQUIRE);
	MQLONG selectors[] = {MQIA_CURRENT_Q_DEPTH, MQIA_Q_TYPE, MQCA_BASE_Q_NAME};
	MQLONG values[2];
	MQCHAR48 base;
	WARNS(MQRC_SELECTOR_NOT_FOR_TYPE, MQINQ, c, alias, 3, selectors, 2, values, sizeof(base), base);
	CHECK(values[0] == MQIAV_NOT_APPLICABLE && values[1] == MQQT_ALIAS && IS(base, "FUSSY"));
}
