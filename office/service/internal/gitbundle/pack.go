// Package gitbundle runs on a server, and reads branches, commits and diffs from a git bundle. It lets a server show a repository
// without running git on data that workers made. Git libraries decompress objects of any size, while this package has fixed limits,
// and reports where a limit made it leave something out. It touches no files.
package gitbundle

import (
	"bufio"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	// maxObject limits the bytes of one object that is kept in memory. maxKept limits their total, counting objectOverhead more for each.
	maxObject      = 2 << 20
	maxKept        = 128 << 20
	objectOverhead = 256
	// maxInflated limits the bytes that are inflated in all, including those of objects that are not kept.
	maxInflated = 2 << 30
)

// The types of a pack's entries.
const (
	commitType = 1 + iota
	treeType
	blobType
	tagType
	_
	offsetDelta
	refDelta
)

var (
	typeNames  = [...]string{commitType: "commit", treeType: "tree", blobType: "blob", tagType: "tag"}
	errDamaged = errors.New("the repository's pack is damaged")
)

type object struct {
	kind byte
	data []byte
}

type ref struct{ name, id string }

// Repository is a bundle in memory. It never changes after Read, and its zero value is an empty repository.
type Repository struct {
	refs    []ref
	objects map[string]object
}

// Read reads a bundle of version 2 that holds a whole repository.
func Read(bundle io.Reader) (*Repository, error) {
	in, r := bufio.NewReader(bundle), &Repository{objects: map[string]object{}}
	for first := true; ; first = false {
		line, err := in.ReadSlice('\n')
		switch {
		case first && len(line) == 0 && errors.Is(err, io.EOF):
			return r, nil
		case err != nil || first && string(line) != "# v2 git bundle\n":
			return nil, errors.New("the repository is not a git bundle of version 2")
		case len(line) == 1:
			return r, r.unpack(&pack{in: in, memoryLeft: maxKept, inflateLeft: maxInflated, byOffset: map[uint64]object{}})
		}
		if id, name, _ := strings.Cut(strings.TrimSpace(string(line)), " "); strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/") {
			r.refs = append(r.refs, ref{name, id})
		}
	}
}

// pack reads a packfile and counts the bytes, because a delta names its base by offset. It is an io.ByteReader so that zlib
// doesn't read ahead.
type pack struct {
	in                      *bufio.Reader
	offset                  uint64
	memoryLeft, inflateLeft uint64
	byOffset                map[uint64]object
	inflater                io.ReadCloser
}

func (p *pack) Read(b []byte) (int, error) {
	n, err := p.in.Read(b)
	p.offset += uint64(n)
	return n, err
}

func (p *pack) ReadByte() (byte, error) {
	p.offset++
	return p.in.ReadByte()
}

func (r *Repository) unpack(p *pack) error {
	var header [12]byte
	if _, err := io.ReadFull(p, header[:]); err != nil || string(header[:4]) != "PACK" {
		return errDamaged
	}
	for range binary.BigEndian.Uint32(header[8:]) {
		start := p.offset
		o, err := r.entry(p)
		if err != nil {
			return err
		}
		if cost := uint64(len(o.data)) + objectOverhead; o.kind != 0 && cost <= p.memoryLeft {
			sum := sha1.New()
			fmt.Fprintf(sum, "%s %d\x00%s", typeNames[o.kind], len(o.data), o.data)
			p.memoryLeft -= cost
			p.byOffset[start], r.objects[hex.EncodeToString(sum.Sum(nil))] = o, o
		}
	}
	return nil
}

// entry reads the next object. It returns the zero object if the object, or the base of its delta, is too large to keep.
func (r *Repository) entry(p *pack) (object, error) {
	start := p.offset
	first, err := p.ReadByte()
	kind, size := first>>4&7, uint64(first&15)
	if first&0x80 != 0 {
		var rest uint64
		rest, err = binary.ReadUvarint(p)
		size |= min(rest, maxInflated) << 4
	}
	if err != nil {
		return object{}, errDamaged
	}
	var base object
	switch kind {
	case offsetDelta:
		base = p.byOffset[start-p.distance()]
	case refDelta:
		var id [sha1.Size]byte
		_, _ = io.ReadFull(p, id[:]) // A pack that ends here fails below.
		base = r.objects[hex.EncodeToString(id[:])]
	case commitType, treeType, blobType, tagType:
	default:
		return object{}, errDamaged
	}
	limit := min(maxObject, p.memoryLeft)
	data, err := p.inflate(size, size <= limit)
	switch {
	case err != nil || size > limit:
		return object{}, err
	case kind < offsetDelta:
		return object{kind, data}, nil
	case base.kind == 0:
		return object{}, nil
	}
	return applyDelta(base, data, limit)
}

// distance reads how far back a delta's base is.
func (p *pack) distance() (n uint64) {
	for {
		b, err := p.ReadByte()
		n = n<<7 | uint64(b&0x7f)
		if err != nil || b&0x80 == 0 {
			return n
		}
		n++
	}
}

func (p *pack) inflate(size uint64, keep bool) (data []byte, err error) {
	if size+objectOverhead > p.inflateLeft {
		return nil, fmt.Errorf("the repository unpacks to more than %d GiB, which is too much to show", maxInflated>>30)
	}
	p.inflateLeft -= size + objectOverhead
	if p.inflater == nil {
		p.inflater, err = zlib.NewReader(p)
	} else {
		err = p.inflater.(zlib.Resetter).Reset(p, nil)
	}
	if err != nil {
		return nil, errDamaged
	}
	if keep {
		data = make([]byte, size)
		_, err = io.ReadFull(p.inflater, data)
	} else {
		_, err = io.CopyN(io.Discard, p.inflater, int64(size))
	}
	if n, end := p.inflater.Read(make([]byte, 1)); err != nil || n > 0 || !errors.Is(end, io.EOF) {
		return nil, errDamaged
	}
	return data, nil
}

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
