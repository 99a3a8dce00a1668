package kafka

import (
	_ "embed"
	"encoding/binary"
	"encoding/hex"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/trust"
	"github.com/runnelhq/runnel/test/testbed"
	"github.com/runnelhq/runnel/test/testbed/kafkabed"
)

//go:embed testdata/avro.py
var avroScript string

func newRegistry(t *testing.T, opts ...srfake.Option) *srfake.Registry {
	r := srfake.New(opts...)
	t.Cleanup(r.Close)
	return r
}

func inAvro(url string, properties ...string) settings {
	s := withProperties(append(properties, "schema.registry.url", url)...)
	s["format"] = "avro"
	return s
}

// wantAvro has fastavro read each value by the schema that the registry has under its id.
func wantAvro(t *testing.T, b *kafkabed.Broker, r *srfake.Registry, want ...string) {
	t.Helper()
	schemas := map[uint32]string{}
	for version := 1; ; version++ {
		s, ok := r.GetSchema("orders-value", version)
		if !ok {
			break
		}
		schemas[uint32(s.ID)] = s.Schema.Schema
	}
	var args []string
	for _, c := range b.Committed(t, "orders") {
		equal(t, "magic byte", c.Value[0], 0)
		args = append(args, schemas[binary.BigEndian.Uint32(c.Value[1:])], hex.EncodeToString(c.Value[5:]))
	}
	equal(t, "rows", testbed.Python(t, avroScript, args...), strings.Join(want, "\n")+"\n")
}

func TestAvroAsFastavroReadsIt(t *testing.T) {
	point := arrow.StructOf(optional("x", arrow.PrimitiveTypes.Int32))
	var batches []sdk.SinkBatch
	var want []string
	for _, c := range []struct {
		t arrow.DataType
		// values are as Arrow reads them; after => as Python shows them, if that differs.
		values []string
	}{
		{arrow.FixedWidthTypes.Boolean, []string{"true", "false"}},
		{arrow.PrimitiveTypes.Int16, []string{"-32768"}},
		{arrow.PrimitiveTypes.Int32, []string{"-2147483648", "2147483647"}},
		{arrow.PrimitiveTypes.Int64, []string{"0", "-9223372036854775808", "9223372036854775807", "9007199254740993"}},
		{arrow.PrimitiveTypes.Float32, []string{"-1.5"}},
		{arrow.PrimitiveTypes.Float64, []string{"0.30000000000000004", `"NaN"=>NaN`, `"-Inf"=>-Infinity`}},
		{arrow.BinaryTypes.String, []string{`""`, `"é 日本語 🌊"`}},
		{arrow.BinaryTypes.Binary, []string{`""=>"b''"`, `"AP8="=>"b'\\x00\\xff'"`}},
		{&arrow.Decimal128Type{Precision: 38, Scale: 2}, []string{
			`"0.00"`, `"1.27"`, `"1.28"`, `"-1.28"`, `"-1.29"`, `"-0.01"`, `"12345678901234567890.12"`, `"-99999999999999999999999999999.99"`,
		}},
		{extensions.NewUUIDType(), []string{`"f81d4fae-7dec-11d0-a765-00a0c91e6bf6"`}},
		{arrow.FixedWidthTypes.Date32, []string{`"0001-01-01"`, `"9999-12-31"`}},
		{arrow.FixedWidthTypes.Time64us, []string{`"23:59:59.999999"`}},
		{&arrow.TimestampType{Unit: arrow.Microsecond}, []string{`"1969-12-31 23:59:59.999999"`}},
		{arrow.FixedWidthTypes.Timestamp_us, []string{`"2024-02-29 01:02:03.000004+00:00"`}},
		{arrow.FixedWidthTypes.Timestamp_s, []string{`"2024-02-29 01:02:03+00:00"`}},
		{arrow.ListOf(point), []string{`[]`, `[{"x":1},null,{"x":null}]`}},
		{arrow.MapOf(arrow.PrimitiveTypes.Int64, point), []string{`[]=>{}`, `[{"key":1,"value":{"x":2}},{"key":3,"value":null}]=>{"1":{"x":2},"3":null}`}},
		{arrow.StructOf(optional("a", point), optional("c", point)), []string{`{"a":{"x":1},"c":null}`}},
	} {
		var rows []string
		for _, value := range append(c.values, "null") {
			given, shown, differs := strings.Cut(value, "=>")
			if !differs {
				shown = given
			}
			rows, want = append(rows, `{"c":`+given+`,"id":7}`), append(want, `{"c":`+shown+`,"id":7}`)
		}
		batches = append(batches, batchOf(t, []arrow.Field{optional("c", c.t), optional("untyped", arrow.Null), idField}, rows...))
	}
	b, r := ordersBroker(t, 1), newRegistry(t)
	newWriter(t, b, exactly, inAvro(r.URL())).deliver(batches...)
	wantAvro(t, b, r, want...)
}

func TestWhatAvroCannotHoldIsNamed(t *testing.T) {
	w := newWriter(t, ordersBroker(t, 1), inAvro(newRegistry(t).URL()))
	wantFatal(t, w.try(batchOf(t, []arrow.Field{optional("a b", arrow.BinaryTypes.String)}, "{}")), `"a b"`, "SELECT")
	wantFatal(t, w.try(batchOf(t, []arrow.Field{optional("n", arrow.PrimitiveTypes.Uint64)}, "{}")), `"n"`, "uint64")
}

func TestRegistryPassesThePolicy(t *testing.T) {
	b, r := ordersBroker(t, 1), newRegistry(t)
	addr := strings.TrimPrefix(r.URL(), "http://")
	w := newWriter(t, b, inAvro(r.URL()))
	confined, err := sinkFrom(&sdk.Env{Trust: trust.Policy{Confined: true, Deny: []string{addr}}}, b.Addr, inAvro(r.URL()))
	must(t, err)
	w.registry = confined.registry
	wantFatal(t, w.try(idBatch(t, 0, 1)), "--deny-address "+addr)
}

func TestRegistryOverTLS(t *testing.T) {
	b, r := ordersBroker(t, 1), newRegistry(t)
	server := httptest.NewTLSServer(r.Handler())
	defer server.Close()
	wantFatal(t, newWriter(t, b, inAvro(server.URL)).try(idBatch(t, 0, 1)), "schema.registry.ssl.ca.location")
	ca := fileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	newWriter(t, b, inAvro(server.URL, "schema.registry.ssl.ca.location", ca)).deliver(idBatch(t, 0, 1))
	equal(t, "registered", r.SubjectExists("orders-value"), true)
}

func TestRegistryFailures(t *testing.T) {
	b, r := ordersBroker(t, 1), newRegistry(t, srfake.WithAuth("Basic bWU6aHVudGVyMg=="))
	var status, asked atomic.Int32
	r.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		asked.Add(1)
		if status.Load() != 0 {
			w.WriteHeader(int(status.Load()))
		}
		return status.Load() != 0
	})
	try := func(url string, properties ...string) error {
		w := newWriter(t, b, inAvro(url, properties...))
		err := w.try(idBatch(t, 0, 1), idBatch(t, 1, 2))
		if len(w.rejects) > 0 || err != nil && strings.Contains(err.Error(), "hunter") {
			t.Fatalf("%d rejects, and the error %v", len(w.rejects), err)
		}
		return err
	}
	signedIn := strings.Replace(r.URL(), "//", "//me:hunter2@", 1)
	wantFatal(t, try(r.URL(), "basic.auth.user.info", "me:hunter3"), "basic.auth.user.info")
	wantFatal(t, try(signedIn, "auto.register.schemas", "false"), "register this", `"name":"id"`)
	status.Store(http.StatusServiceUnavailable)
	wantOutage(t, try(signedIn), "503")
	status.Store(http.StatusConflict)
	wantFatal(t, try(signedIn), "orders-value", "compatibility")
	status.Store(0)

	asked.Store(0)
	gone := srfake.New()
	gone.Close()
	must(t, try(gone.URL()+","+r.URL(), "basic.auth.user.info", "me:hunter2"))
	equal(t, "requests for two batches of one schema", asked.Load(), 1)
	must(t, try(signedIn, "auto.register.schemas", "false"))
	wantAvro(t, b, r, append(ids(0, 2), ids(0, 2)...)...)
}
