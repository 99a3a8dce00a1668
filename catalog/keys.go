package catalog

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"aead.dev/minisign"
)

// A Signer is a minisign secret key.
type Signer struct{ key minisign.PrivateKey }

// NewKey returns the two files of a new key, and its id. Without a password the secret one is not encrypted.
func NewKey(password string) (public, secret []byte, id string, err error) {
	publicKey, secretKey, err := minisign.GenerateKey(rand.Reader)
	if err != nil {
		return nil, nil, "", err
	}
	if password == "" {
		secret, err = secretKey.MarshalText()
	} else {
		secret, err = minisign.EncryptKey(password, secretKey)
	}
	id = keyID(publicKey.ID())
	return fmt.Appendf(nil, "untrusted comment: minisign public key %s\n%s\n", id, publicKey), append(secret, '\n'), id, err
}

func keyID(id uint64) string { return fmt.Sprintf("%016X", id) }

// keyLine finds the key in a file of minisign's, whatever has become of its comment and its line ends.
func keyLine(file []byte) []byte {
	lines := bytes.Split(bytes.TrimSpace(PlainText(file)), []byte("\n"))
	return bytes.TrimSpace(lines[len(lines)-1])
}

// OpenKey reads a secret key. It asks for the password only if the key has one.
func OpenKey(file []byte, ask func() (string, error)) (*Signer, error) {
	s, line := &Signer{}, keyLine(file)
	if !minisign.IsEncrypted(line) {
		if s.key.UnmarshalText(line) != nil {
			return nil, errors.New("it is no minisign secret key; `runnel plugins keygen` makes one")
		}
		return s, nil
	}
	password, err := ask()
	if err != nil {
		return nil, err
	} else if s.key, err = minisign.DecryptKey(password, line); err != nil {
		return nil, errors.New("the password is wrong")
	}
	return s, nil
}

// ID names the key.
func (s *Signer) ID() string { return keyID(s.key.ID()) }

func (s *Signer) sign(manifest []byte, r Release) []byte {
	// Signatures of the hash are the ones that every minisign takes.
	hashed := minisign.NewReader(bytes.NewReader(manifest))
	_, _ = io.Copy(io.Discard, hashed)
	return hashed.SignWithComments(s.key, "Runnel plugin "+r.String(), "signature from minisign secret key")
}

// ParsePublicKey takes the file of a public key, or its second line. It returns the key's id and that line.
func ParsePublicKey(file []byte) (id, key string, err error) {
	var public minisign.PublicKey
	if public.UnmarshalText(keyLine(file)) == nil {
		return keyID(public.ID()), public.String(), nil
	} else if strings.Contains(string(PlainText(file)), "secret key") {
		return "", "", errors.New("that is a secret key, which stays with its owner; give the public one")
	}
	return "", "", errors.New("that is no minisign public key, which is a line of 56 characters that begins with RW")
}

// signerOf returns the id of the key that a signature names.
func signerOf(signature []byte) (string, error) {
	var s minisign.Signature
	if s.UnmarshalText(signature) != nil {
		return "", errors.New("its signature is damaged: get the package again")
	}
	return keyID(s.KeyID), nil
}

// verify returns the id of the trusted key that has signed a manifest.
func verify(manifest, signature []byte, trusted map[string]string) (string, error) {
	id, err := signerOf(signature)
	if err != nil {
		return "", err
	}
	var key minisign.PublicKey
	if key.UnmarshalText([]byte(trusted[id])) != nil {
		return "", fmt.Errorf("it is signed by the untrusted key %s: get the public key from its author, and run `runnel plugins trust add FILE`", id)
	} else if !minisign.Verify(key, manifest, signature) {
		return "", fmt.Errorf("its signature does not match, so it has been changed since the key %s signed it: get it again from its author", id)
	}
	return id, nil
}
