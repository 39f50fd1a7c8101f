package gitbundle

import "encoding/binary"

// applyDelta applies a delta, unless the result would be over limit.
func applyDelta(base object, delta []byte, limit uint64) (object, error) {
	_, n := binary.Uvarint(delta)
	size, m := binary.Uvarint(delta[max(n, 0):])
	if n <= 0 || m <= 0 {
		return object{}, errDamaged
	} else if size > limit || size+objectOverhead > limit { // Test size by itself first, because the sum could overflow.
		return object{}, nil
	}
	out := make([]byte, 0, size)
	for delta = delta[n+m:]; len(delta) > 0; {
		op := delta[0]
		delta = delta[1:]
		var part []byte
		if op&0x80 == 0 { // An insert instruction: op is the number of literal bytes that follow.
			if int(op) > len(delta) {
				return object{}, errDamaged
			}
			part, delta = delta[:op], delta[op:]
		} else { // Copy a range of the base. The bits of op say which bytes of its offset and length follow.
			var fields [8]byte
			for bit := range 7 {
				if op&(1<<bit) != 0 && len(delta) > 0 {
					fields[bit], delta = delta[0], delta[1:]
				}
			}
			from, length := uint64(binary.LittleEndian.Uint32(fields[:4])), uint64(binary.LittleEndian.Uint32(fields[4:]))
			if length == 0 {
				length = 1 << 16
			}
			if from+length > uint64(len(base.data)) {
				return object{}, errDamaged
			}
			part = base.data[from : from+length]
		}
		if len(part) > cap(out)-len(out) {
			return object{}, errDamaged
		}
		out = append(out, part...)
	}
	return object{base.kind, out}, nil
}
