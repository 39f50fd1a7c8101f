// Package bench is what `make bench` runs: rows that each measure Holdco beside a baseline. It never fails on a
// speed, and sends nothing beyond the network namespace that it makes for each row.
package bench
