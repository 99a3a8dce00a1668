// Package sdk is what a connector author needs: the interfaces of sources and
// sinks, the batches that pass through them, and [Serve].
//
// The hub decides and plugins act. A plugin knows one outside system and
// nothing of flows, Raft or other plugins. Its author writes a config struct
// and two or three methods; optional interfaces add the rest:
//
//	func main() {
//		sdk.Serve(sdk.Connector{Name: "mine", Version: "1.0.0", Sink: sdk.SinkOf(newSink)})
//	}
//
// Package rows beside it serves authors who would rather not use Arrow.
//
// A checkpoint has four steps. Sinks stage their work, the hub decides the
// checkpoint in Raft, each sink's committer commits it, and only then are
// sources told, by an ack, that they may release data.
package sdk
