package catalog

import (
	"archive/tar"
	"compress/flate"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// Rules say which package may be unpacked.
type Rules struct {
	// Keys has the trusted public keys by id.
	Keys          map[string]string
	AllowUnsigned bool
	// Want, if set, may refuse a release before its binaries are read.
	Want func(Release) error
}

// Unpack verifies a package, and stages its binaries. It runs nothing. After an error nothing of it is left.
func (s *Store) Unpack(in *Download, rules Rules) (staged *Staged, err error) {
	if in.Size > MaxPackageBytes {
		return nil, errTooLarge
	}
	sum := sha256.New()
	p, err := openPackage(io.TeeReader(in, sum))
	if err != nil {
		return nil, err
	}
	r, err := p.admit(rules)
	if err != nil {
		return nil, err
	} else if staged, err = s.stage(r); err != nil {
		return nil, err
	}
	if err = p.binaries(r, staged.write); err == nil && in.Digest != "" && in.Digest != digestOfHash(sum) {
		err = errors.New("it has not the checksum that its index gives, so one of the two has been changed")
	}
	if err != nil {
		staged.Discard()
		return nil, err
	}
	return staged, nil
}

// reader is a package that has been read up to its first binary.
type reader struct {
	unpacked            io.Reader
	files               *tar.Reader
	manifest, signature []byte
	// at is the file to be read next, or nil at the end.
	at   *tar.Header
	size int64
}

// bounded fails where io.LimitReader would end.
type bounded struct {
	io.Reader
	read int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.read += int64(n); b.read > MaxPackageBytes {
		return 0, errTooLarge
	}
	return n, err
}

func openPackage(in io.Reader) (*reader, error) {
	packed, err := gzip.NewReader(&bounded{Reader: in})
	if errors.Is(err, gzip.ErrHeader) {
		return nil, errors.New("it is no package, which is a .tar.gz file that `runnel plugins package` makes")
	} else if err != nil {
		return nil, worded(err)
	}
	p := &reader{unpacked: &bounded{Reader: packed}}
	p.files = tar.NewReader(p.unpacked)
	if err := p.next(); err != nil {
		return nil, err
	} else if p.manifest, err = p.small(manifestFile); err != nil {
		return nil, err
	} else if p.manifest == nil {
		return nil, fmt.Errorf("it does not begin with %s, so it is no package that `runnel plugins package` has made", manifestFile)
	}
	p.signature, err = p.small(signatureFile)
	return p, err
}

// next moves on to a plain file. No file's name is ever used as a path, but a hostile one is still worth a refusal.
func (p *reader) next() error {
	for {
		h, err := p.files.Next()
		if p.at = nil; err == io.EOF {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return worded(err)
		}
		name := path.Clean(h.Name)
		switch {
		case !fs.ValidPath(name) || strings.Contains(name, `\`):
			return fmt.Errorf("it has the path %.200q, which leaves the package", h.Name)
		case h.Typeflag == tar.TypeDir:
			continue
		case h.Typeflag != tar.TypeReg:
			return fmt.Errorf("its %.200q is a link or a device, which could be a path that leaves the package", h.Name)
		case h.Size > MaxPackageBytes-p.size:
			return errTooLarge
		}
		h.Name, p.at, p.size = name, h, p.size+h.Size
		return nil
	}
}

// small reads the next file if it has this name.
func (p *reader) small(name string) ([]byte, error) {
	if p.at == nil || p.at.Name != name {
		return nil, nil
	}
	data, err := readAtMost(p.files, maxManifestBytes)
	if err != nil {
		return nil, worded(err)
	}
	return data, p.next()
}

// release reads the manifest, whoever has signed it.
func (p *reader) release() (r Release, err error) {
	var m Manifest
	if err := decode(p.manifest, &m, false); err != nil {
		return r, fmt.Errorf("its manifest cannot be read: %w", err)
	}
	r = m.Release()
	if err = r.Check(); err == nil && p.signature != nil {
		r.SignedBy, err = signerOf(p.signature)
	}
	return r, err
}

func (p *reader) admit(rules Rules) (r Release, err error) {
	if p.signature != nil {
		_, err = verify(p.manifest, p.signature, rules.Keys)
	} else if !rules.AllowUnsigned {
		err = errors.New("it is unsigned; if you trust it all the same, pass --allow-unsigned")
	}
	if err != nil {
		return r, err
	} else if r, err = p.release(); err != nil {
		return r, err
	} else if err = r.Fits(); err == nil && rules.Want != nil {
		err = rules.Want(r)
	}
	return r, err
}

// binaries passes each binary to keep, which checks it, and reads the package to its end.
func (p *reader) binaries(r Release, keep func(digest string, content io.Reader) error) error {
	awaited := maps.Clone(r.Binaries)
	for p.at != nil {
		platform, file, _ := strings.Cut(p.at.Name, "/")
		digest := awaited[platform]
		if digest == "" || file != prefix+r.Name {
			return fmt.Errorf("it holds %.200q, which its manifest does not list, or lists once", p.at.Name)
		}
		delete(awaited, platform)
		if err := keep(digest, p.files); errors.Is(err, errChecksum) {
			return fmt.Errorf("its binary for %s has not the checksum in its manifest, so it has been changed: get it again from its author", platform)
		} else if err != nil {
			return worded(err)
		} else if err := p.next(); err != nil {
			return err
		}
	}
	// Only the very end has gzip's own checksum.
	if _, err := io.Copy(io.Discard, p.unpacked); err != nil {
		return worded(err)
	} else if len(awaited) > 0 {
		return fmt.Errorf("it lacks the binary for %s, which its manifest lists", slices.Min(slices.Collect(maps.Keys(awaited))))
	}
	return nil
}

// worded names what an error of the layers below means.
func worded(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, ErrUnreachable):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return errors.New("it is cut short: get it again")
	case corrupt, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.Is(err, tar.ErrHeader):
		return errors.New("it is damaged, as some of its bytes have been changed: get it again")
	}
	return err
}
