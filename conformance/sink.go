package conformance

var sinkCases []testCase
