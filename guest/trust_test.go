package guest

import (
	"crypto/rand"
	"encoding/asn1"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
)

// authority returns a fake CA certificate, with only as much structure as the code for trust stores checks.
func authority(t *testing.T, size int) []byte {
	body := make([]byte, size)
	rand.Read(body)
	der, err := asn1.Marshal(struct{ Body []byte }{body})
	check(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func TestPreparedStoresEndUpAsOthersDo(t *testing.T) {
	for name, c := range map[string]struct {
		roots           int
		tamper, inPlace bool
	}{
		"usual":           {roots: 100 << 10, inPlace: true},
		"its head grows":  {roots: 63 << 10},
		"changed by root": {roots: 100 << 10, tamper: true},
	} {
		t.Run(name, func(t *testing.T) {
			roots := filepath.Join(t.TempDir(), "roots")
			check(t, os.WriteFile(roots, authority(t, c.roots), 0o644))
			plain, prepared := &Init{config: Config{Roots: roots, Writable: t.TempDir()}}, &Init{config: Config{Roots: roots, Writable: t.TempDir()}}
			check(t, prepared.Prepare())
			if c.tamper {
				check(t, os.Truncate(prepared.writable(bundlePath), 10))
			}
			before, err := os.Open(prepared.writable(javaPath))
			check(t, err)
			defer before.Close()
			for round, ca := range [][]byte{authority(t, 2<<10), authority(t, 500), nil} {
				check(t, plain.installCA(ca))
				check(t, prepared.installCA(ca))
				for _, path := range []string{caPath, bundlePath, javaPath} {
					if contents(t, prepared.writable(path)) != contents(t, plain.writable(path)) {
						t.Errorf("%s differs after setup %d", path, round+1)
					}
				}
				old, _ := before.Stat()
				now, _ := os.Stat(before.Name())
				if got, want := os.SameFile(old, now), c.inPlace && round == 0; got != want {
					t.Errorf("setup %d changed the store in place: %t, want %t", round+1, got, want)
				}
			}
		})
	}
}
