// Package deploy holds what installs and watches Holdco: systemd units, the Debian package, and settings
// for Prometheus and Grafana. It has no code but its tests.
package deploy
