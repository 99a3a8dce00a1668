package conformance

var sourceCases []testCase
