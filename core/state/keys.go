package state

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// Keys are the named keys that wrap each sealed value's own key.
type Keys struct {
	// InUse names the key whose last version seals new values, and has done so Since.
	InUse string `json:"inUse,omitempty"`
	Since int64  `json:"since,omitempty"`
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
	Use *UseKey        `json:"use,omitempty"`
	// Rewrap replaces the heads of sealed values, and Remaster the material of key versions.
	// What has changed since the command was made is left as it is.
	Rewrap   []Swap `json:"rewrap,omitempty"`
	Remaster []Swap `json:"remaster,omitempty"`
}

// AddKeyVersion gives a key its version N. The first key of all comes into use.
type AddKeyVersion struct {
	Key string `json:"key"`
	N   int    `json:"n"`
	KeyVersion
}

// UseKey makes a key the one that seals new values.
type UseKey struct {
	Key string `json:"key"`
	At  int64  `json:"at"`
}

// Swap is one key, wrapped in two ways.
type Swap struct {
	Old []byte `json:"old"`
	New []byte `json:"new"`
}

func (s *State) applyKeys(c *KeysCommand) error {
	switch k := &s.Keys; {
	case c.Add != nil:
		return k.add(c.Add)
	case c.Use != nil && k.Versions[c.Use.Key] == nil:
		return missing("key", c.Use.Key)
	case c.Use != nil:
		k.InUse, k.Since = c.Use.Key, c.Use.At
	case c.Rewrap != nil:
		s.EachSealed(func(sealed *[]byte) { swap(sealed, c.Rewrap) })
	case c.Remaster != nil:
		for _, versions := range k.Versions {
			for i := range versions {
				swap(&versions[i].Wrapped, c.Remaster)
			}
		}
	default:
		return errors.New("an empty command")
	}
	return nil
}

// swap makes a new value, since readers may hold the old one.
func swap(value *[]byte, swaps []Swap) {
	for _, s := range swaps {
		if rest, ok := bytes.CutPrefix(*value, s.Old); ok {
			*value = slices.Concat(s.New, rest)
			return
		}
	}
}

func (k *Keys) add(c *AddKeyVersion) error {
	switch has := k.Versions[c.Key]; {
	case c.N < 1 || c.N > len(has)+1:
		return fmt.Errorf("version %d of key %q is out of turn: the next is %d", c.N, c.Key, len(has)+1)
	case c.N <= len(has) && bytes.Equal(has[c.N-1].Wrapped, c.Wrapped):
		return nil // sent again
	case c.N <= len(has):
		return conflictf("the key %q has a version %d already", c.Key, c.N)
	}
	if k.Versions == nil {
		k.Versions, k.InUse = map[string][]KeyVersion{}, c.Key
	}
	k.Versions[c.Key] = append(k.Versions[c.Key], c.KeyVersion)
	if c.Key == k.InUse {
		k.Since = c.Created
	}
	return nil
}
