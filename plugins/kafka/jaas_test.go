package kafka

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func jaasQuote(value string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
}

func TestParseJAAS(t *testing.T) {
	for text, want := range map[string]string{
		`a.M required username="u" password="p";`:                       "a.M map[password:p username:u]",
		"a.M REQUIRED\n\tusername = 'u \"'\r\n password=p-1":            `a.M map[password:p-1 username:u "]`,
		`/* c */ M optional password="a//b/*c;=" ; // d`:                "M map[password:a//b/*c;=]",
		`M required password="\101\t\q\\\"\477" username="$Connection"`: "M map[password:A\tq\\\"'7 username:$Connection]",
		`M required;`:                         "M map[]",
		``:                                    errJAASShape.Error(),
		`M username="u";`:                     errJAASShape.Error(),
		`M required password=;`:               errJAASShape.Error(),
		`M required a="b"; N required c="d";`: errJAASShape.Error(),
		`M required password="p\";`:           errJAASQuote.Error(),
	} {
		module, options, err := parseJAAS(text)
		got := fmt.Sprint(module, " ", options)
		if err != nil {
			got = err.Error()
		}
		equal(t, text, got, want)
	}
}

// Any text parses or fails without being quoted, and survives as a password.
func FuzzParseJAAS(f *testing.F) {
	f.Add(`M required username="u" password='p\'\07';`)
	f.Add("/*/ // \\")
	f.Fuzz(func(t *testing.T, text string) {
		if _, _, err := parseJAAS(text); err != nil && !errors.Is(err, errJAASShape) && !errors.Is(err, errJAASQuote) {
			t.Fatalf("unexpected error %v", err)
		}
		_, options, err := parseJAAS("M required password=" + jaasQuote(text) + ";")
		must(t, err)
		equal(t, "password", options["password"], text)
	})
}
