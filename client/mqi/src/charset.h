// What is text, and in which character set. The rule is that of docs/rest.md.
#pragma once

#include "wire.h"

enum { UTF8_CCSID = 1208 };

// is_text reports whether a message that has no format of its own is.
bool is_text(const header *h, span body);

// ccsid_of returns that of a message's body.
MQLONG ccsid_of(const header *h);

// A form is a CCSID with an encoding, which for UTF-16 gives the order of the bytes.
typedef struct {
	MQLONG ccsid;
	MQLONG encoding;
} form;

#define NATIVE_FORM ((form){UTF8_CCSID, MQENC_NATIVE})

// form_of takes a CCSID as a program gives it, which may stand for the manager's or the program's own.
form form_of(MQLONG ccsid, MQLONG encoding);

// is_big_endian reports whether an encoding's integers are.
bool is_big_endian(MQLONG encoding);

// convert appends text in another form. If it cannot, it returns the reason that MQGET warns of.
outcome convert(buffer *converted, span original, form from, form to);
