// Package rows holds the Protobuf messages in which servers store a firm. It has no behaviour: the rules that read and write the
// rows are in package office. A message's name is its stored kind of row, so no message may be renamed.
package rows
