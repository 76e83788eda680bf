package redact

// The tests of what is found need no server.

type Redactor = redactor

var New = newRedactor
