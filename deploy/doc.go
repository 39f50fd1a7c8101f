// Package deploy holds the files that install and monitor Holdco: systemd units, the Debian package, and settings for Prometheus
// and Grafana. Its only Go code is the tests of those files.
package deploy
