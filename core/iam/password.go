package iam

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
)

const (
	minPassword, maxPassword = 8, 1024

	// The cost that OWASP advises for argon2id.
	hashKiB, hashPasses = 19 << 10, 2
	hashFormat          = "$argon2id$v=19$m=%d,t=%d,p=1$%s"
	// hashesAtOnce bounds the memory and the cores that logins take from flows.
	hashesAtOnce  = 2
	maxRemembered = 4096
)

// CheckPassword refuses a new password that is too short or too long.
func CheckPassword(field, password string) error {
	if n := utf8.RuneCountInString(password); n < minPassword || n > maxPassword {
		return fieldErrorf(field, "must have %d to %d characters", minPassword, maxPassword)
	}
	return nil
}

// Passwords makes and checks slow hashes, in the PHC string format.
type Passwords struct {
	mu sync.Mutex
	// matched holds, by slow hash, a fast one of the password that fitted it.
	matched map[string][]byte
}

var (
	slots = make(chan struct{}, hashesAtOnce)
	// pepper keys the fast hashes, and never leaves the process.
	pepper = []byte(rand.Text())
)

// Hash returns what is stored for a password.
func (p *Passwords) Hash(ctx context.Context, password string) (string, error) {
	return p.hash(ctx, password, []byte(rand.Text()), hashKiB, hashPasses)
}

func (p *Passwords) hash(ctx context.Context, password string, salt []byte, kib, passes uint32) (string, error) {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	text := base64.RawStdEncoding.EncodeToString
	return fmt.Sprintf(hashFormat, kib, passes, text(salt)+"$"+text(argon2.IDKey([]byte(password), salt, passes, kib, 1, 32))), nil
}

// Matches reports whether hash is that of password. Only a password that has matched
// before is answered quickly: an empty hash, for no such user, takes as long as any.
func (p *Passwords) Matches(ctx context.Context, hash, password string) (bool, error) {
	mac := hmac.New(sha256.New, pepper)
	mac.Write([]byte(password))
	fast := mac.Sum(nil)
	p.mu.Lock()
	known := hmac.Equal(p.matched[hash], fast)
	p.mu.Unlock()
	if known {
		return true, nil
	} else if hash == "" {
		_, err := p.Hash(ctx, password)
		return false, err
	}

	var kib, passes uint32
	var rest string
	_, err := fmt.Sscanf(hash, hashFormat, &kib, &passes, &rest)
	rest, _, _ = strings.Cut(rest, "$")
	salt, badSalt := base64.RawStdEncoding.DecodeString(rest)
	if err != nil || badSalt != nil || passes == 0 {
		return false, errors.New("the stored password is in a format that this Runnel does not read; reset it")
	}
	again, err := p.hash(ctx, password, salt, kib, passes)
	if err != nil || !hmac.Equal([]byte(again), []byte(hash)) {
		return false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.matched == nil || len(p.matched) >= maxRemembered {
		p.matched = map[string][]byte{}
	}
	p.matched[hash] = fast
	return true, nil
}
