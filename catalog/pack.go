package catalog

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"debug/buildinfo"
	"debug/elf"
	"debug/macho"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"
)

// A package is a gzipped tar file of these, in this order, and then PLATFORM/runnel-plugin-NAME for
// each platform. So its signature is checked before a byte of it is stored.
const (
	manifestFile  = "manifest.json"
	signatureFile = manifestFile + ".minisig"
)

const (
	// MaxPackageBytes bounds a package, both as it is and unpacked.
	MaxPackageBytes  = 1 << 30
	maxManifestBytes = 4 << 20
)

var errTooLarge = fmt.Errorf("it is past the size limit of %d MiB", MaxPackageBytes>>20)

// FileName is the usual name of a release's package.
func (r Release) FileName() string { return r.Name + "-" + r.Version + ".tar.gz" }

// Pack writes a package of the binaries at some paths, by platform. It fills in their checksums.
// Without a signer the package is unsigned. The same input gives the same bytes.
func Pack(out io.Writer, m Manifest, binaries map[string]string, signer *Signer) (r Release, err error) {
	m.Format, m.Binaries = format, map[string]string{}
	for platform, path := range binaries {
		if m.Binaries[platform], err = DigestOf(path); err != nil {
			return r, err
		}
	}
	if r = m.Release(); r.Check() != nil {
		return r, r.Check()
	}
	return r, write(out, m, binaries, signer)
}

func write(out io.Writer, m Manifest, binaries map[string]string, signer *Signer) error {
	packed := gzip.NewWriter(out)
	w, total := tar.NewWriter(packed), int64(0)
	add := func(name string, mode, size int64, content io.Reader) error {
		if total += size; total > MaxPackageBytes {
			return fmt.Errorf("the package cannot be made: %w", errTooLarge)
		} else if err := w.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: size, ModTime: time.Unix(0, 0)}); err != nil {
			return err
		}
		_, err := io.Copy(w, content)
		return err
	}
	manifest := encode(m)
	err := add(manifestFile, 0o644, int64(len(manifest)), bytes.NewReader(manifest))
	if signer != nil && err == nil {
		signature := signer.sign(manifest, m.Release())
		err = add(signatureFile, 0o644, int64(len(signature)), bytes.NewReader(signature))
	}
	for _, platform := range slices.Sorted(maps.Keys(binaries)) {
		if err != nil {
			return err
		}
		var file *Download
		if file, err = OpenFile(binaries[platform]); err == nil {
			err = errors.Join(add(platform+"/"+prefix+m.Name, 0o755, file.Size, file), file.Close())
		}
	}
	return errors.Join(err, w.Close(), packed.Close())
}

// PlatformOf tells what a binary was built for.
func PlatformOf(binary string) (string, error) {
	if info, err := buildinfo.ReadFile(binary); err == nil {
		settings := map[string]string{}
		for _, s := range info.Settings {
			settings[s.Key] = s.Value
		}
		if settings["GOOS"] != "" {
			return settings["GOOS"] + "-" + settings["GOARCH"], nil
		}
	}
	file, err := os.Open(binary)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var platform string
	if head, _ := io.ReadAll(io.LimitReader(file, 2)); string(head) == "#!" {
		platform = AnyPlatform
	} else if f, err := elf.NewFile(file); err == nil && (f.OSABI == elf.ELFOSABI_NONE || f.OSABI == elf.ELFOSABI_LINUX) {
		platform = map[elf.Machine]string{elf.EM_X86_64: "linux-amd64", elf.EM_AARCH64: "linux-arm64"}[f.Machine]
	} else if f, err := macho.NewFile(file); err == nil {
		platform = map[macho.Cpu]string{macho.CpuAmd64: "darwin-amd64", macho.CpuArm64: "darwin-arm64"}[f.Cpu]
	}
	if platform == "" {
		return "", fmt.Errorf("cannot tell the platform of %s: write it first, as in linux-amd64=%[1]s", binary)
	}
	return platform, nil
}
