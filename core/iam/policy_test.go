package iam

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/runnelhq/runnel/core/state"
)

const salesPolicy = `{"Version": "2024-01-01", "Statement": [
	{"Sid": "write", "Effect": "Allow", "Action": ["data:Select", "data:Insert"], "Resource": "data:table:ice.sales.*"},
	{"Effect": "Allow", "Action": "connection:*", "Resource": ["connection:kafka-?"]},
	{"Effect": "Deny", "Action": "data:*", "Resource": "data:table:ice.sales.Salaries"}]}`

func TestDenyWinsAndNoMatchDenies(t *testing.T) {
	policy, err := ParsePolicy([]byte(salesPolicy))
	if err != nil {
		t.Fatal(err)
	}
	s := state.New()
	s.IAM = state.IAM{
		Users:    map[string]*state.User{"ann": {Groups: []string{"sales"}}, "root": {Groups: []string{"admins", "sales"}}, "new": {}},
		Groups:   map[string]*state.Group{"sales": {Policies: []string{"p"}}, "admins": {Policies: []string{state.AdministratorAccess}}},
		Policies: map[string]*state.Policy{"p": &policy},
	}
	for _, c := range []struct{ action, resource, allowed string }{
		{Insert, Table("ice.sales.orders"), "ann root local"},
		{Delete, Table("ice.sales.orders"), "root local"},
		{Insert, Table("ice.SALES.orders"), "root local"},
		{Insert, Table("ice.salesX.orders"), "root local"},
		{Select, Table("ice.sales.Salaries"), "local"},
		{Select, Table("ice.sales.salaries"), "local"},
		{Select, Table("ice.sales.ſalaries"), "local"},
		{UseConnection, Connection("kafka-é"), "ann root local"},
		{UseConnection, Connection("kafka-12"), "root local"},
	} {
		var allowed []string
		for _, user := range []string{"ann", "root", "new", "local", "unknown", ""} {
			if p, _ := PrincipalOf(s, user); p.Allows(c.action, c.resource) {
				allowed = append(allowed, user)
			}
		}
		if got := strings.Join(allowed, " "); got != c.allowed {
			t.Errorf("%s on %s is allowed to %q, not %q", c.action, c.resource, got, c.allowed)
		}
	}
}

func TestPatternsMatchAsRegularExpressionsDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters []rune) string {
		out := make([]rune, random.IntN(7))
		for i := range out {
			out[i] = letters[random.IntN(len(letters))]
		}
		return string(out)
	}
	for range 20_000 {
		pattern, text := word([]rune("aé.*?")), word([]rune("aé.*"))
		model := regexp.MustCompile("^" + strings.NewReplacer(".", `\.`, "*", ".*", "?", ".").Replace(pattern) + "$")
		if got := matches(pattern, text); got != model.MatchString(text) {
			t.Fatalf("%q matches %q: %v", pattern, text, got)
		}
	}
}

func TestAWrongPolicyNamesItsField(t *testing.T) {
	one := func(fields string) string { return `{"Statement": [{` + fields + `}]}` }
	for document, want := range map[string]string{
		`[`:                                   "document: is not JSON",
		`"text"`:                              "document: must be an object",
		`{}`:                                  "document.Statement: needs at least one",
		`{"Statements": []}`:                  `document.Statements: unknown key (did you mean "Statement"?)`,
		`{"Version": 1}`:                      "document.Version: must be a string",
		strings.Repeat(" ", 65<<10):           "document: is over 64 KiB",
		one(`"Effect": "deny"`):               "document.Statement[0].Effect: must be",
		one(`"Condition": {}`):                "document.Statement[0].Condition: unknown key",
		one(`"Effect": "Deny"`):               "document.Statement[0].Action: is required",
		one(`"Effect": "Deny", "Action": 1`):  "Action: must be a string or a list",
		one(`"Effect": "Deny", "Effect": ""`): `has "Effect" twice`,

		one(`"Effect": "Deny", "Action": "data:Selct"`):                  `(did you mean "data:Select"?)`,
		one(`"Effect": "Deny", "Action": "s3:*"`):                        `unknown action "s3:*"`,
		one(`"Effect": "Deny", "Action": "*", "Resource": "ice.a.*"`):    `Resource: "ice.a.*" matches no resource`,
		one(`"Effect": "Deny", "Action": "*", "Resource": "data:table"`): "matches no resource",

		one(`"Effect": "Deny", "Action": "*", "Resource": "data:table:ice.hr"`):         "or CATALOG.SCHEMA.*",
		one(`"Effect": "Deny", "Action": "*", "Resource": "data:table:ice.hr.pay "`):    "without spaces",
		one(`"Effect": "Deny", "Action": "*", "Resource": "connection: shop"`):          "without spaces",
		one(`"Effect": "Deny", "Action": "*", "Resource": "data:table:ice.\"hr\".pay"`): "without quotes",
		one(`"Effect": "Deny", "Action": "data:*", "Resource": "connection:shop"`):      `is not what "data:*" acts on`,
	} {
		_, err := ParsePolicy([]byte(document))
		if _, named := errors.AsType[*FieldError](err); !named || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: %v, not %s", document, err, want)
		}
	}
}

func FuzzParsePolicy(f *testing.F) {
	f.Add([]byte(salesPolicy))
	f.Fuzz(func(t *testing.T, document []byte) {
		policy, err := ParsePolicy(document)
		stored, _ := json.Marshal(policy)
		if err != nil || len(stored) > maxPolicyBytes {
			return
		}
		if again, err := ParsePolicy(stored); err != nil || !reflect.DeepEqual(again, policy) {
			t.Errorf("%s reads back as %v, %v", stored, again, err)
		}
	})
}
