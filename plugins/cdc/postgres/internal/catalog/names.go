// Package catalog reads what PostgreSQL knows of the tables that a flow selects,
// and says what keeps one from being captured.
package catalog

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/runnelhq/runnel/sdk"
)

// Pattern names a table, or with % several.
type Pattern struct {
	// Name has no quotes, and keeps its wildcards.
	Name sdk.Dataset
	// Wild says that it has one.
	Wild    bool
	matcher *regexp.Regexp
}

var (
	// part is one identifier: quoted pieces, in which % is itself, and bare ones.
	part      = `((?:"(?:[^"\x00]|"")+"|[^".\s\x00,])+)`
	qualified = regexp.MustCompile(`^\s*(?:` + part + `\s*\.\s*)?` + part + `\s*$`)
	piece     = regexp.MustCompile(`"(?:[^"]|"")+"|%|[^"%]+`)

	errName = errors.New(`must be table or schema.table, as SQL writes them: put a name with capitals, spaces or dots in double quotes`)
)

// ParsePattern reads a name as SQL does. One without a schema is in public.
func ParsePattern(text string) (p Pattern, err error) {
	parts := qualified.FindStringSubmatch(text)
	if parts == nil {
		return p, errName
	} else if parts[1] == "" {
		parts[1] = "public"
	}
	var schema, table string
	p.Name.Namespace, schema = p.identifier(parts[1])
	p.Name.Name, table = p.identifier(parts[2])
	if p.matcher, err = regexp.Compile(`^` + schema + `\x00` + table + `$`); err != nil {
		return p, errName
	}
	return p, nil
}

func (p *Pattern) identifier(text string) (name, expression string) {
	for _, s := range piece.FindAllString(text, -1) {
		switch s[0] {
		case '%':
			p.Wild, name, expression = true, name+s, expression+`[^\x00]*`
			continue
		case '"':
			s = strings.ReplaceAll(s[1:len(s)-1], `""`, `"`)
		default:
			s = strings.Map(foldASCII, s)
		}
		name, expression = name+s, expression+regexp.QuoteMeta(s)
	}
	return name, expression
}

func foldASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

// Selection is the tables that a flow asks for.
type Selection struct{ Include, Exclude []Pattern }

// Has reports whether d is asked for.
func (s Selection) Has(d sdk.Dataset) bool {
	name := d.Namespace + "\x00" + d.Name
	matches := func(p Pattern) bool { return p.matcher.MatchString(name) }
	return slices.ContainsFunc(s.Include, matches) && !slices.ContainsFunc(s.Exclude, matches)
}

// Named returns the tables that are asked for without a wildcard.
func (s Selection) Named() []sdk.Dataset {
	var named []sdk.Dataset
	for _, p := range s.Include {
		if !p.Wild && s.Has(p.Name) && !slices.Contains(named, p.Name) {
			named = append(named, p.Name)
		}
	}
	return named
}
