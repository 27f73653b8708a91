// Package harness is what the tests of the real programs share. Those tests are in the folders beside it, one for
// each area, and each folder's TestMain calls [Main].
//
// The harness builds the programs, runs managers and commands, and has a client for each protocol, a proxy that
// spoils a link, and a certificate authority. Whatever goes wrong in it fails the calling test, and whatever it
// starts ends with that test. Package site, on which it is built, returns errors instead, so that the demo, the
// fault campaign and the comparison with other servers can use it too.
//
// Areas run at once, each in its own process. So a test takes its ports from site.FreeAddress and its System V keys
// from [FreeKey], and changes the host only when it is [InOwnNamespace].
//
// A helper that only one area needs stays in that area.
package harness
