package sql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/runnelhq/runnel/core/sql/vector"
)

// Each line is an expression, its type, and its values on the sample: one for
// each row, or one for all three.
var valueTables = map[string]string{
	"literals": `
		1                        => INT: 1
		-2147483648              => INT: -2147483648
		2147483648               => BIGINT: 2147483648
		-9223372036854775808     => BIGINT: -9223372036854775808
		9223372036854775808      => DECIMAL(19, 0): 9223372036854775808
		0.10                     => DECIMAL(3, 2): 0.10
		-.5                      => DECIMAL(1, 1): -0.5
		15e-1                    => DOUBLE: 1.5
		'it''s' /* a */ -- b     => STRING: it's
		true                     => BOOLEAN: true
		NULL                     => NULL: NULL
		DATE '2024-02-29'        => DATE: 2024-02-29`,
	"names": `
		"odd ` + "`name`" + `"   => BIGINT: 1|NULL|NULL
		` + "`odd ``name```" + ` => BIGINT: 1|NULL|NULL
		user.name                => STRING: ann|NULL|NULL
		user.home.zip + 1        => BIGINT: 13|NULL|NULL
		items[2].qty             => BIGINT: 2|NULL|NULL
		items[1].qty             => BIGINT: 1|NULL|NULL
		tags[n - 5]              => STRING: b|NULL|NULL
		tags[unseen]             => STRING: NULL
		CARDINALITY(tags)        => INT: 2|0|NULL
		CARDINALITY(attrs)       => INT: 1|0|NULL
		attrs IS NULL            => BOOLEAN: false|false|true`,
	"no value yet": `
		unseen.a.b[1].c          => NULL: NULL
		user.later.deep > 5      => BOOLEAN: NULL
		empty[1].a               => NULL: NULL
		unseen + 1               => NULL: NULL
		ABS(unseen)              => NULL: NULL
		UPPER(unseen)            => STRING: NULL
		unseen LIKE 'a%'         => BOOLEAN: NULL
		unseen IS NULL           => BOOLEAN: true
		unseen OR ok             => BOOLEAN: true|NULL|NULL
		COALESCE(unseen, s)      => STRING: Zoë|12|NULL
		CAST(unseen AS DATE)     => DATE: NULL
		unseen IS DISTINCT FROM n => BOOLEAN: true|true|false`,
	"comparisons": `
		x = 0.1                  => BOOLEAN: true|false|NULL
		x <= -2.5                => BOOLEAN: false|true|NULL
		n > 6.5                  => BOOLEAN: true|false|NULL
		x < n                    => BOOLEAN: true|true|NULL
		amount >= 19.990         => BOOLEAN: true|false|NULL
		amount > x               => BOOLEAN: true|true|NULL
		9007199254740993 > 9007199254740992e0    => BOOLEAN: true
		9007199254740992e0 < 9007199254740993    => BOOLEAN: true
		9007199254740992 = 9007199254740992e0    => BOOLEAN: true
		9223372036854775807 < 9223372036854775808e0 => BOOLEAN: true
		9007199254740992.5 > 9007199254740992e0  => BOOLEAN: true
		99999999999999999999999999999999999999 > 0.5 => BOOLEAN: true
		n > 0.00000000000000000000000000000001   => BOOLEAN: true|false|NULL
		x * 0 / 0 = x * 0 / 0    => BOOLEAN: false|false|NULL
		n <> 0e0 / 0             => BOOLEAN: true|true|NULL
		n >= 0e0 / 0             => BOOLEAN: false|false|NULL
		s != '12'                => BOOLEAN: true|false|NULL
		s > 'A'                  => BOOLEAN: true|false|NULL
		ok > FALSE               => BOOLEAN: true|false|NULL
		date = '2024-02-29'      => BOOLEAN: true|false|NULL
		time > '10:00:00'        => BOOLEAN: true|false|NULL
		time = TIME '00:00:00'   => BOOLEAN: false|true|NULL
		'2024-02-29T11:30:00.123456+01:00' = timestamp => BOOLEAN: true|false|NULL
		timestamp > date         => BOOLEAN: true|true|NULL
		timestamp < TIMESTAMP '1970-01-01 00:00:00' => BOOLEAN: false|true|NULL
		n IN (7, NULL)           => BOOLEAN: true|NULL|NULL
		n NOT IN (1, 7.0)        => BOOLEAN: false|true|NULL
		n IN (9, 8, 7, 6, 5, 4, 3, 2, 1) => BOOLEAN: true|false|NULL
		s IN ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', '12') => BOOLEAN: false|true|NULL
		n BETWEEN 1 AND 7 AND ok => BOOLEAN: true|false|NULL
		n NOT BETWEEN 1 AND NULL => BOOLEAN: NULL|true|NULL
		n IS NOT DISTINCT FROM 7 => BOOLEAN: true|false|false
		ok IS NOT TRUE           => BOOLEAN: false|true|true
		ok IS FALSE              => BOOLEAN: false|true|false
		NOT n = 7 IS NULL        => BOOLEAN: true|true|false
		ok OR ok AND FALSE       => BOOLEAN: true|false|NULL`,
	"like": `
		s LIKE 'Z__'             => BOOLEAN: true|false|NULL
		s LIKE 'z%'              => BOOLEAN: false|false|NULL
		s NOT LIKE '%2'          => BOOLEAN: true|false|NULL
		s LIKE '%o%'             => BOOLEAN: true|false|NULL
		'abcabd' LIKE 'a%b_%d'   => BOOLEAN: true
		'ab' LIKE 'ab%b'         => BOOLEAN: false
		'5%' LIKE '5!%' ESCAPE '!' => BOOLEAN: true
		'55' LIKE '5!%' ESCAPE '!' => BOOLEAN: false
		'a\b' LIKE 'a\_'         => BOOLEAN: true
		'12' LIKE s              => BOOLEAN: false|true|NULL`,
	"arithmetic": `
		1 + 2 * 3 - -4           => INT: 11
		n / 2                    => BIGINT: 3|0|NULL
		-7 / 2                   => INT: -3
		-n % 4                   => INT: -3|0|NULL
		2147483647 + 1           => INT: -2147483648
		tiny + tiny              => TINYINT: -2|0|NULL
		tiny + 1                 => INT: 128|-127|NULL
		-tiny                    => TINYINT: -127|-128|NULL
		n + x                    => DOUBLE: 7.1|-2.5|NULL
		f * 2                    => FLOAT: 3|0.2|NULL
		x / 0                    => DOUBLE: +Inf|-Inf|NULL
		0.1 + 0.2                => DECIMAL(3, 1): 0.3
		amount * 3               => DECIMAL(21, 2): 59.97|-0.15|NULL
		amount * -1.5            => DECIMAL(13, 3): -29.985|0.075|NULL
		amount - 0.001           => DECIMAL(12, 3): 19.989|-0.051|NULL
		amount / 3               => DECIMAL(21, 13): 6.6633333333333|-0.0166666666667|NULL
		amount % 0.3             => DECIMAL(3, 2): 0.19|-0.05|NULL
		n * 1.0000000000000000005 => DECIMAL(38, 17): 7.00000000000000000|0.00000000000000000|NULL
		99999999999999999999999999999999999999 + n => DECIMAL(38, 0): NULL|99999999999999999999999999999999999999|NULL`,
	"failures": `
		14 / n                   => BIGINT: 2|FAIL|NULL
		MOD(15, n)               => BIGINT: 1|FAIL|NULL
		1.4 / n                  => DECIMAL(22, 21): 0.200000000000000000000|FAIL|NULL
		1 / 0                    => INT: FAIL
		14 / n IS NULL           => BOOLEAN: false|FAIL|true
		n <> 0 AND 14 / n = 2    => BOOLEAN: true|false|NULL
		n = 0 OR 14 / n = 3      => BOOLEAN: false|true|NULL
		CASE WHEN n = 0 THEN -1 ELSE 14 / n END => BIGINT: 2|-1|NULL
		CASE WHEN n > 100 THEN 1 / 0 END => INT: NULL
		COALESCE(n, 1 / 0)       => BIGINT: 7|0|FAIL
		CAST(s AS INT)           => INT: FAIL|12|NULL
		TRY_CAST(s AS INT)       => INT: NULL|12|NULL
		TRY_CAST(14 / n AS INT)  => INT: 2|FAIL|NULL
		s < date                 => BOOLEAN: FAIL|FAIL|NULL`,
	"choices": `
		CASE n WHEN 7 THEN 'seven' WHEN 0 THEN s END => STRING: seven|12|NULL
		CASE WHEN ok THEN 1 ELSE 2.5 END => DECIMAL(11, 1): 1.0|2.5|2.5
		IF(ok, n, x)             => DOUBLE: 7|-2.5|NULL
		IF(ok, items[2], items[1]).qty => BIGINT: 2|NULL|NULL
		COALESCE(IF(ok, NULL, tags), tags)[1] => STRING: a|NULL|NULL
		IFNULL(ok, TRUE)         => BOOLEAN: true|false|true
		NULLIF(n, 0)             => BIGINT: 7|NULL|NULL`,
	"casts": `
		CAST(300 AS TINYINT)     => TINYINT: 44
		CAST(x AS INT)           => INT: 0|-2|NULL
		CAST(1e30 AS BIGINT)     => BIGINT: 9223372036854775807
		CAST(-1e30 AS INT)       => INT: -2147483648
		CAST(amount AS INT)      => INT: 19|0|NULL
		CAST(-12345678901234567890.9 AS DECIMAL(20)) => DECIMAL(20, 0): -12345678901234567891
		CAST(amount AS DECIMAL(2, 1)) => DECIMAL(2, 1): NULL|-0.1|NULL
		CAST(x AS DECIMAL(30, 20)) => DECIMAL(30, 20): 0.10000000000000000000|-2.50000000000000000000|NULL
		CAST(ok AS INT)          => INT: 1|0|NULL
		CAST(n AS BOOLEAN)       => BOOLEAN: true|false|NULL
		CAST('Yes' AS BOOLEAN)   => BOOLEAN: true
		CAST(' -12.9 ' AS INT)   => INT: -12
		CAST('128' AS TINYINT)   => TINYINT: FAIL
		CAST('1.005e2' AS DECIMAL) => DECIMAL(10, 0): 101
		CAST('1e999999999' AS DECIMAL) => DECIMAL(10, 0): FAIL
		CAST('1.5f' AS DOUBLE)   => DOUBLE: 1.5
		CAST('inf' AS DOUBLE)    => DOUBLE: FAIL
		CAST('2023-02-29' AS DATE) => DATE: FAIL
		CAST('2024-2-9 23:00:00-05' AS DATE) => DATE: 2024-02-09
		CAST(timestamp AS DATE)  => DATE: 2024-02-29|1969-12-31|NULL
		CAST(ok AS STRING)       => STRING: TRUE|FALSE|NULL
		CAST(f AS STRING)        => STRING: 1.5|0.1|NULL
		CAST(1e0 AS STRING) || ' ' || CAST(1e7 AS STRING) || ' ' || CAST(-25e-5 AS STRING) => STRING: 1.0 1.0E7 -2.5E-4
		CAST(amount AS STRING)   => STRING: 19.99|-0.05|NULL
		CAST(raw AS STRING)      => STRING: hi|�|NULL
		CAST(s AS VARCHAR(2))    => STRING: Zo|12|NULL
		CAST(timestamp AS STRING) => STRING: 2024-02-29 10:30:00.123456|1969-12-31 23:59:59.500000|NULL
		CAST(CAST(timestamp AS TIMESTAMP(0)) AS STRING) => STRING: 2024-02-29 10:30:00|1969-12-31 23:59:59|NULL
		CAST(TIMESTAMP '2024-01-31 01:02:03.4' AS STRING) => STRING: 2024-01-31 01:02:03.4`,
	"functions": `
		upper(s) || LOWER(s)     => STRING: ZOËzoë|1212|NULL
		CONCAT(s, '-', user.name) => STRING: Zoë-ann|NULL|NULL
		CHAR_LENGTH(s)           => INT: 3|2|NULL
		TRIM('  a b ') || '.'    => STRING: a b.
		TRIM(LEADING 'xy' FROM 'yxax') => STRING: ax
		TRIM(TRAILING FROM ' a ') || '.' => STRING:  a.
		SUBSTRING(s FROM 2 FOR 2) => STRING: oë|2|NULL
		SUBSTRING(s, -3)         => STRING: Zoë||NULL
		SUBSTR('abc', 0, 2)      => STRING: ab
		SUBSTRING('abc', 1, -1)  => STRING: NULL
		REPLACE(s, 'ë', 'ey')    => STRING: Zoey|12|NULL
		POSITION('b' IN 'ëab')   => INT: 3
		ABS(amount)              => DECIMAL(10, 2): 19.99|0.05|NULL
		ABS(+tiny)               => TINYINT: 127|-128|NULL
		CAST(date AS STRING)     => STRING: 2024-02-29|1969-12-31|NULL
		ABS(x)                   => DOUBLE: 0.1|2.5|NULL
		FLOOR(amount)            => DECIMAL(10, 0): 19|-1|NULL
		CEIL(amount)             => DECIMAL(10, 0): 20|0|NULL
		FLOOR(-12345678901234567890.1) => DECIMAL(21, 0): -12345678901234567891
		CEILING(x)               => DOUBLE: 1|-2|NULL
		ROUND(x)                 => DOUBLE: 0|-3|NULL
		ROUND(2.675e0, 2)        => DOUBLE: 2.68
		ROUND(1250e0, -2)        => DOUBLE: 1300
		ROUND(1e300, 2)          => DOUBLE: 1e+300
		ROUND(amount, 1)         => DECIMAL(10, 1): 20.0|-0.1|NULL
		ROUND(amount, -1)        => DECIMAL(9, 0): 20|0|NULL
		ROUND(-15, -1)           => INT: -20
		POWER(n, 2) + SQRT(4)    => DOUBLE: 51|2|NULL
		CAST(TO_TIMESTAMP_LTZ(1700000000123, 3) AS STRING) => STRING: 2023-11-14 22:13:20.123
		CAST(TO_TIMESTAMP_LTZ(1.5, 0) AS STRING) => STRING: 1970-01-01 00:00:01.500
		TO_TIMESTAMP_LTZ(1700000000123, 0) => TIMESTAMP_LTZ: NULL`,
}

func tableRows(table string) (rows [][2]string) {
	for line := range strings.SplitSeq(strings.TrimSpace(table), "\n") {
		text, want, _ := strings.Cut(line, " => ")
		rows = append(rows, [2]string{strings.TrimSpace(text), want})
	}
	return rows
}

func TestValues(t *testing.T) {
	rec := sample(t)
	for name, table := range valueTables {
		t.Run(name, func(t *testing.T) {
			for _, row := range tableRows(table) {
				p, err := compile(row[0], rec.Schema())
				if err != nil {
					t.Errorf("%s: %v", row[0], err)
					continue
				}
				values, _ := run(t, p, rec)
				if values[0] == values[1] && values[1] == values[2] {
					values = values[:1]
				}
				if got := vector.TypeName(p.Field("").Type) + ": " + strings.Join(values, "|"); got != row[1] {
					t.Errorf("%s\n got %s\nwant %s", row[0], got, row[1])
				}
				run(t, p, rec.NewSlice(0, 0))
			}
		})
	}
}

func TestFailureNamesThePartThatFailed(t *testing.T) {
	rec := sample(t)
	p, err := compile("1 + 14 / n + CAST(s AS INT)", rec.Schema())
	if err != nil {
		t.Fatal(err)
	}
	_, failed := run(t, p, rec)
	for row, want := range []string{`CAST(s AS INT): "Zoë" is not a valid INT`, "14 / n: division by zero"} {
		if failed[row] == nil || failed[row].Error() != want {
			t.Errorf("row %d: got %v, want %s", row, failed[row], want)
		}
	}
}

// Each of these mentions its operand twice, so computing it at each mention
// would never end.
func TestRepeatedOperandsAreComputedOnce(t *testing.T) {
	rec := sample(t)
	for _, wrap := range []string{
		"(@ BETWEEN TRUE AND TRUE)", "NULLIF(@, FALSE)", "(@ IN (FALSE, TRUE))",
		"(@ IS DISTINCT FROM FALSE)", "CASE @ WHEN FALSE THEN FALSE WHEN TRUE THEN TRUE END",
	} {
		text := "ok"
		for range 80 {
			text = strings.Replace(wrap, "@", text, 1)
		}
		p, err := compile(text, rec.Schema())
		if err != nil {
			t.Fatal(err)
		}
		if values, _ := run(t, p, rec); values[0] != "true" {
			t.Errorf("%s: got %s", wrap, values[0])
		}
	}
}

func TestFieldOfNullStructIsNullWhateverItsChildHolds(t *testing.T) {
	child, err := vector.New(arrow.PrimitiveTypes.Int64, []int64{5, 0}, vector.AllRows(2)).Array()
	if err != nil {
		t.Fatal(err)
	}
	parent := vector.Nest(arrow.StructOf(arrow.Field{Name: "n", Type: child.DataType()}), 2, vector.AllRows(1), nil, child)
	rec := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field("s", parent.DataType())}, nil), []arrow.Array{parent}, 2)
	for text, want := range map[string]string{"s.n": "5 NULL", "10 / s.n": "2 NULL"} {
		p, err := compile(text, rec.Schema())
		if err != nil {
			t.Fatal(err)
		}
		if values, _ := run(t, p, rec); strings.Join(values, " ") != want {
			t.Errorf("%s: got %s, want %s", text, values, want)
		}
	}
}

// Whatever the type checker lets through must run, and keep its promises.
func TestEveryPairOfTypes(t *testing.T) {
	rec := sample(t)
	operands := strings.Fields(`n tiny x f amount s raw ok date time timestamp user tags empty attrs unseen
		NULL 0 -3 -9223372036854775808 2.5 1e308 (0e0/0) '1' '2024-01-31' TRUE DATE'2024-01-31' CAST(NULL/**/AS/**/INT)
		99999999999999999999999999999999999999 .00000000000000000000000000000000000001`)
	forms := strings.Split(`@+#;@-#;@*#;@/#;@%#;@||#;@=#;@>#;@ AND #;@ IN (#, #);@ LIKE #;@[#];@ IS DISTINCT FROM #;`+
		`COALESCE(@, #);NULLIF(@, #);IF(ok, @, #);ROUND(@, #);POWER(@, #);SUBSTR(@, #);TO_TIMESTAMP_LTZ(@, #);`+
		`-@;FLOOR(@);CEIL(@);ABS(@);CARDINALITY(@);@ IS NULL;@ IS TRUE;NOT @`, ";")
	for to := range strings.FieldsSeq(`BOOLEAN TINYINT BIGINT FLOAT DOUBLE DECIMAL(1,1) DECIMAL(38,38) DECIMAL(38)
		STRING VARCHAR(1) BYTES DATE TIMESTAMP(0) TIMESTAMP_LTZ`) {
		forms = append(forms, "CAST(@ AS "+to+")", "TRY_CAST(@ AS "+to+")")
	}
	for _, form := range forms {
		for _, a := range operands {
			for _, b := range operands {
				text := strings.NewReplacer("@", "("+a+")", "#", "("+b+")").Replace(form)
				if p, err := compile(text, rec.Schema()); err == nil {
					run(failAs{t, text}, p, rec)
				}
				if !strings.Contains(form, "#") {
					break
				}
			}
		}
	}
}

type failAs struct {
	t    *testing.T
	text string
}

func (f failAs) Fatalf(format string, args ...any) {
	f.t.Fatalf("%s: %s", f.text, fmt.Sprintf(format, args...))
}
