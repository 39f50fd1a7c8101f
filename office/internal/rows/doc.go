// Package rows holds the messages that a firm is stored as. It has no behaviour: the rules that
// read and write them are in package office.
package rows
