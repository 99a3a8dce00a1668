package sdk

// Serve runs the plugin.
func Serve(Connector) {}
