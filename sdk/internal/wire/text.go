package wire

import "strings"

// Text makes s fit a protobuf string, which must be UTF-8. Errors and file names
// quote users' bytes, and one of those must not fail the message that reports it.
func Text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
