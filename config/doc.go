// Package config is the model of a manager's definitions, their one validator, and the way to read, write and
// enforce them. What needs no type of the model is in a package under internal.
//
// By the names of its files:
//
//   - definitions, channel, access, record, kernel, tls, site, address, values: the model.
//   - settings: its keys, as text.
//   - catalog, object, imply: all of one manager's definitions, with those that others imply.
//   - editor: changing a few of them at a time.
//   - validate, warnings, problem: what is wrong with them.
//   - file, dump, text: what TOML and registry files mean. Their syntax is in internal/tomlfile and
//     internal/registry. MQSC is in package mqsc.
//   - gate: who may connect. It parses MQSC's records for internal/admission and internal/chlauth, which decide.
//   - rights: who may do what to a queue, which internal/authority decides.
//   - password: password files, and the hashes of internal/password.
//
// A field's json tag is also its key in the file and, with hyphens, its flag.
// A field without a help tag cannot be set by users, and one with a for tag
// belongs only to those types of queue.
package config
