package sdk

import (
	"encoding/json"
	"fmt"
)

// EncodeState writes a position, token or state value as its version, in one
// byte, followed by v as JSON. Text that may not be UTF-8, such as a file's
// name, belongs in a []byte field. It panics if JSON cannot hold v.
func EncodeState(version uint8, v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Errorf("encode state: %w", err))
	}
	return append([]byte{version}, data...)
}

// DecodeState reads what [EncodeState] wrote into v and returns its version. It
// refuses a version later than newest.
func DecodeState(data []byte, newest uint8, v any) (uint8, error) {
	if len(data) == 0 {
		return 0, Fatalf("saved state is empty")
	}
	version := data[0]
	if version > newest {
		return version, Fatalf("saved state has version %d, and this plugin reads up to %d: upgrade the plugin", version, newest)
	}
	if err := json.Unmarshal(data[1:], v); err != nil {
		return version, Fatalf("saved state is damaged: %w", err)
	}
	return version, nil
}
