package state

import "fmt"

// Keys are the named keys that wrap each sealed value's own key.
type Keys struct {
	// InUse names the key that seals new values.
	InUse string `json:"inUse,omitempty"`
	// Versions holds each key's versions. The first has the number 1.
	Versions map[string][]KeyVersion `json:"versions,omitempty"`
}

// KeyVersion is a key's material, wrapped by the master key.
type KeyVersion struct {
	Wrapped []byte `json:"wrapped"`
	Created int64  `json:"created"`
}

// KeysCommand is one change to the keys.
type KeysCommand struct {
	Add *AddKeyVersion `json:"add,omitempty"`
}

// AddKeyVersion gives a key its version N, unless it has one. The first key of all comes into use.
type AddKeyVersion struct {
	Key string `json:"key"`
	N   int    `json:"n"`
	KeyVersion
}

func (s *State) applyKeys(c *KeysCommand) error {
	return s.Keys.add(c.Add)
}

func (k *Keys) add(c *AddKeyVersion) error {
	switch has := len(k.Versions[c.Key]); {
	case c.N <= has:
		return nil
	case c.N > has+1:
		return fmt.Errorf("version %d of key %q is out of turn: the next is %d", c.N, c.Key, has+1)
	}
	if k.Versions == nil {
		k.Versions, k.InUse = map[string][]KeyVersion{}, c.Key
	}
	k.Versions[c.Key] = append(k.Versions[c.Key], c.KeyVersion)
	return nil
}
