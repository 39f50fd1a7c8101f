package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"holdco/internal/channel"
)

func checkEnv(env []string) error {
	for i, pair := range env {
		// The error leaves out the entry itself, which may be a credential.
		if strings.Index(pair, "=") < 1 || strings.Contains(pair, "\x00") {
			return fmt.Errorf("entry %d of the environment is not of the form KEY=VALUE, or holds a zero byte", i+1)
		}
	}
	return nil
}

// environment returns a command's variables. In rising order of priority they come from the image, the defaults, Setup and
// the command itself. None comes from init's own environment.
func (in *Init) environment(as account, dir string, own []string) []string {
	image, path := imageEnv()
	defaults := []string{
		"PATH=" + filepath.Dir(channel.GuestBinary) + ":" + path,
		"HOME=" + as.home, "USER=" + as.name, "LOGNAME=" + as.name, "PWD=" + dir, "LANG=C.UTF-8",
		"SSL_CERT_FILE=" + bundlePath, "CURL_CA_BUNDLE=" + bundlePath, "GIT_SSL_CAINFO=" + bundlePath,
		"REQUESTS_CA_BUNDLE=" + bundlePath, "PIP_CERT=" + bundlePath, "NODE_EXTRA_CA_CERTS=" + caPath,
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=" + bundlePath, "AWS_CA_BUNDLE=" + bundlePath,
		"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=" + javaPath,
	}
	in.mu.Lock()
	all := slices.Concat(image, defaults, in.env, own)
	in.mu.Unlock()
	var env []string
	place := map[string]int{}
	for _, pair := range all {
		key, _, _ := strings.Cut(pair, "=")
		if i, ok := place[key]; ok {
			env[i] = pair
			continue
		}
		place[key] = len(env)
		env = append(env, pair)
	}
	return env
}

// imageEnv returns the environment variables that came with the image, and the image's PATH or else the default PATH.
func imageEnv() (env []string, path string) {
	path = channel.Path
	text, _ := os.ReadFile(channel.ImageEnv) // most images have none
	for pair := range strings.SplitSeq(string(text[:min(len(text), channel.MaxImageEnv)]), "\x00") {
		if own, ok := strings.CutPrefix(pair, "PATH="); ok {
			path = own
		} else if strings.Index(pair, "=") > 0 {
			env = append(env, pair)
		}
	}
	return env, path
}

// findProgram searches the PATH of env as a shell in dir would. It returns "" if nothing is found.
func findProgram(name, dir string, env []string) string {
	if strings.Contains(name, "/") {
		return name
	}
	var found string
	for _, pair := range env {
		list, ok := strings.CutPrefix(pair, "PATH=")
		if !ok {
			continue
		}
		for _, folder := range filepath.SplitList(list) {
			path := within(dir, filepath.Join(folder, name))
			switch info, err := os.Stat(path); {
			case err != nil || info.IsDir():
			case info.Mode()&0o111 != 0:
				return path
			case found == "":
				found = path // It is not executable, and the attempt to start it will report that.
			}
		}
	}
	return found
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
