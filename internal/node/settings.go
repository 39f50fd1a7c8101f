package node

import (
	"os"
	"reflect"
	"strings"

	"holdco/internal/names"
	"holdco/internal/pki"
)

// Settings holds a node's flags. A field with its zero value is not set.
type Settings struct {
	Name      string `json:"name,omitempty"      yaml:"name"`
	Listen    string `json:"listen,omitempty"    yaml:"listen"`
	Advertise string `json:"advertise,omitempty" yaml:"advertise"`
	HTTP      string `json:"http,omitempty"      yaml:"http"`

	// These settings are for servers.
	Site       string `json:"site,omitempty"        yaml:"site"`
	SiteDomain string `json:"site_domain,omitempty" yaml:"site_domain"`
	// If HTTPCert and HTTPKey are set, the --http port uses TLS.
	HTTPCert     string   `json:"http_cert,omitempty"     yaml:"http_cert"`
	HTTPKey      string   `json:"http_key,omitempty"      yaml:"http_key"`
	HTTPNames    []string `json:"http_name,omitempty"     yaml:"http_name"`
	HTTPInsecure *bool    `json:"http_insecure,omitempty" yaml:"http_insecure"`
	// CertificateTTL and the Reserve and MinFree settings below hold the text that the user wrote, not yet parsed.
	CertificateTTL string `json:"certificate_ttl,omitempty" yaml:"certificate_ttl"`

	// These settings are for agents.
	Driver string            `json:"driver,omitempty" yaml:"driver"`
	Labels map[string]string `json:"labels,omitempty" yaml:"labels"`
	// AllowPrivate lists the private IP ranges that a policy's rules may let sandboxes reach.
	AllowPrivate []string `json:"allow_private,omitempty" yaml:"allow_private"`
	Proxy        string   `json:"proxy,omitempty"         yaml:"proxy"`
	ProxyByName  *bool    `json:"proxy_by_name,omitempty" yaml:"proxy_by_name"`
	// These settings give the part of the machine that sandboxes may not use.
	ReserveCPUs   string `json:"reserve_cpus,omitempty" yaml:"reserve_cpus"`
	ReserveMemory string `json:"reserve_memory,omitempty" yaml:"reserve_memory"`
	ReserveDisk   string `json:"reserve_disk,omitempty" yaml:"reserve_disk"`
	MinFreeDisk   string `json:"min_free_disk,omitempty" yaml:"min_free_disk"`
}

// Or returns s, with each setting that s leaves unset taken from other.
func (s Settings) Or(other Settings) Settings {
	merged := reflect.ValueOf(&s).Elem()
	for i := range merged.NumField() {
		if merged.Field(i).IsZero() {
			merged.Field(i).Set(reflect.ValueOf(other).Field(i))
		}
	}
	return s
}

// Defaults returns a role's default settings. The ports differ by role, so that a server and an agent can share a machine.
func Defaults(role string) Settings {
	host, _ := os.Hostname() // On an error, the role is used as the name.
	short, _, _ := strings.Cut(host, ".")
	name := names.From(short, role)
	if role == pki.Server {
		return Settings{Name: name, Listen: ":7400", HTTP: "127.0.0.1:7480", Site: "127.0.0.1:8080", SiteDomain: "localhost"}
	}
	return Settings{Name: name, Listen: ":7410", HTTP: "127.0.0.1:7490"}
}
