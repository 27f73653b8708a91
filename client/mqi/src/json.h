// Just enough JSON for a channel table and for the manager's commands. A value is a span of its text.
#pragma once

#include "base.h"

// json_parse returns the one value that a document holds, or nothing if it is malformed.
span json_parse(span document);

// The rest take what json_parse has returned, or a part of it. Of a value that is absent or of another
// type, they return nothing.
span json_member(span object, const char *name);

// json_next takes the first item off an array.
span json_next(span *array);

// json_text appends a string's text, and json_quote does the reverse.
void json_text(buffer *b, span string);
void json_quote(buffer *b, span s);
