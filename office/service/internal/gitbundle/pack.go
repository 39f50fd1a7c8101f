// Package gitbundle runs on a server, and reads branches, commits and diffs from a git bundle. It lets a server show a repository
// without running git on data that workers made. Git libraries decompress objects of any size, while this package has fixed limits,
// and reports where a limit made it leave something out. It touches no files.
//
// A history unpacks to many times the size of its bundle, so objects stay packed until they are needed. A bundle has no index, so one
// is built, but only as far as a call needs. Git puts commits first, and the newest of each kind of object first, so that is seldom far.
package gitbundle

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"holdco/office/internal/gitrefs"
)

// These limits bound the memory of a Repository.
const (
	// maxBundle is the most that a firm's git server stores.
	maxBundle = 128 << 20
	// maxObject limits the bytes of one unpacked object. maxCached limits their total, counting objectOverhead more for each.
	maxObject      = 16 << 20
	maxCached      = 48 << 20
	objectOverhead = 256
	// maxIndexed limits the objects that can be found. A real history of maxBundle bytes has a third as many.
	maxIndexed = 2_000_000
)

// These limits bound the time of one call, by the bytes that it unpacks to extend the index and to read objects. The next call goes on
// with the index from where this one stopped.
const (
	maxScanned = 4 << 30
	maxLoaded  = 1 << 30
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

const packHeaderSize = 12

var (
	typeNames  = [...]string{commitType: "commit", treeType: "tree", blobType: "blob", tagType: "tag"}
	errDamaged = errors.New("the repository's pack is damaged")
	errNoTime  = errors.New("the call has unpacked all that it may")
)

// object is an unpacked object. Its zero value stands for one that is absent or too large.
type object struct {
	kind byte
	data []byte
}

// Repository is a bundle in memory. Its methods may be called at once, and its zero value is an empty repository.
type Repository struct {
	refs []gitrefs.Ref
	// shallow holds the commits whose parents the repository doesn't have.
	shallow map[string]bool
	pack    []byte

	mu sync.Mutex
	// index has the offset of each object that has been scanned. unscanned counts the entries that are left.
	index     map[[sha1.Size]byte]uint32
	unscanned uint32
	// commits lists the commits and annotated tags in the index.
	commits [][sha1.Size]byte
	// scanner is at the next entry, or, while skipping is set, inside an entry that is too large to keep.
	scanner  *bytes.Reader
	skipping io.Reader
	// cache holds recently used objects by their offsets, since many deltas share a base.
	cache       *simplelru.LRU[int, object]
	cachedBytes int
	inflater    io.ReadCloser
	// scanLeft and loadLeft are what the present call may still unpack.
	scanLeft, loadLeft int64
}

// Read reads a bundle of version 2 that holds a whole repository.
func Read(bundle io.Reader) (*Repository, error) {
	in := bufio.NewReader(bundle)
	r := &Repository{shallow: map[string]bool{}, index: map[[sha1.Size]byte]uint32{}}
	if _, err := in.Peek(1); err == io.EOF { // An empty file stands for a repository with no refs.
		return r, nil
	}
	refs, err := gitrefs.ReadHeader(in)
	if err != nil {
		return nil, fmt.Errorf("the repository can't be shown, since %w", err)
	}
	for _, ref := range refs {
		if strings.HasPrefix(ref.Name, gitrefs.Branches) || strings.HasPrefix(ref.Name, gitrefs.Tags) {
			r.refs = append(r.refs, ref)
		} else if strings.HasPrefix(ref.Name, gitrefs.Shallow) {
			r.shallow[ref.ID] = true
		}
	}
	if r.pack, err = io.ReadAll(io.LimitReader(in, maxBundle)); err != nil {
		return nil, err
	} else if len(r.pack) < packHeaderSize || !bytes.HasPrefix(r.pack, []byte("PACK")) {
		return nil, errDamaged
	}
	r.unscanned, r.scanner = min(binary.BigEndian.Uint32(r.pack[8:]), maxIndexed), bytes.NewReader(r.pack[packHeaderSize:])
	r.cache, err = simplelru.NewLRU(maxCached/objectOverhead, func(_ int, o object) { r.cachedBytes -= len(o.data) + objectOverhead })
	return r, err
}

// begin starts a call, and returns the function that ends it.
func (r *Repository) begin() (end func()) {
	r.mu.Lock()
	r.scanLeft, r.loadLeft = maxScanned, maxLoaded
	return r.mu.Unlock
}

// object returns the object with an id, or the zero object if it is absent, too large, or beyond what this call may unpack.
func (r *Repository) object(id string) object {
	key, err := hex.DecodeString(id)
	if err != nil || len(key) != sha1.Size {
		return object{}
	}
	for {
		if offset, found := r.index[[sha1.Size]byte(key)]; found {
			o, _, _ := r.load(int(offset), &r.loadLeft) // The scan has read this entry, so only the limit can stop this.
			return o
		} else if !r.extendIndex() {
			return object{}
		}
	}
}

// extendIndex scans a little further, and reports whether it could.
func (r *Repository) extendIndex() bool {
	if r.unscanned == 0 || r.scanLeft <= 0 {
		return false
	}
	if err := r.scan(); err != nil && !errors.Is(err, errNoTime) {
		r.unscanned = 0 // What comes before the damage can still be shown.
	}
	return true
}

// scan adds the next entry to the index, or passes over some of an entry that is too large.
func (r *Repository) scan() error {
	if r.skipping != nil {
		n, err := io.CopyN(io.Discard, r.skipping, maxObject)
		if r.scanLeft -= n + objectOverhead; !errors.Is(err, io.EOF) {
			return err
		}
		r.skipping = nil
		r.unscanned--
		return nil
	}
	offset := len(r.pack) - r.scanner.Len()
	e, err := r.entryAt(offset)
	if err != nil {
		return err
	}
	if e.size > maxObject {
		r.scanner = bytes.NewReader(r.pack[e.content:])
		r.skipping, err = zlib.NewReader(r.scanner)
		return err
	}
	o, end, err := r.load(offset, &r.scanLeft)
	if err != nil {
		return err
	}
	if o.kind != 0 {
		sum := sha1.New()
		fmt.Fprintf(sum, "%s %d\x00", typeNames[o.kind], len(o.data))
		sum.Write(o.data)
		id := [sha1.Size]byte(sum.Sum(nil))
		r.index[id] = uint32(offset)
		if o.kind == commitType || o.kind == tagType {
			r.commits = append(r.commits, id)
		}
	}
	r.scanner.Reset(r.pack[end:])
	r.unscanned--
	return nil
}

// packEntry is the header of an object or a delta in the pack.
type packEntry struct {
	offset int
	kind   byte
	// size is that of the content once it is inflated, and content is the offset at which it starts.
	size    uint64
	content int
	// base is the offset of a delta's base, which comes earlier in the pack. It is 0 if the base is unknown.
	base int
}

func (r *Repository) entryAt(offset int) (packEntry, error) {
	in := bytes.NewReader(r.pack[offset:])
	first, err := in.ReadByte()
	e := packEntry{offset: offset, kind: first >> 4 & 7, size: uint64(first & 15)}
	if first&0x80 != 0 {
		var rest uint64
		rest, err = binary.ReadUvarint(in)
		e.size |= min(rest, maxObject) << 4
	}
	if err != nil {
		return e, errDamaged
	}
	switch e.kind {
	case offsetDelta:
		if distance := readDistance(in); distance > 0 && distance < uint64(offset) {
			e.base = offset - int(distance)
		}
	case refDelta:
		var id [sha1.Size]byte
		_, _ = io.ReadFull(in, id[:]) // A pack that ends here fails when the content is inflated.
		if base := int(r.index[id]); base < offset {
			e.base = base
		}
	case commitType, treeType, blobType, tagType:
	default:
		return e, errDamaged
	}
	e.content = len(r.pack) - in.Len()
	return e, nil
}

// readDistance reads how far back a delta's base is.
func readDistance(in io.ByteReader) (n uint64) {
	for {
		b, err := in.ReadByte()
		n = n<<7 | uint64(b&0x7f)
		if err != nil || b&0x80 == 0 {
			return n
		}
		n++
	}
}

// load unpacks the object at an offset, and takes the bytes that it unpacks off left. Unless the object is in the cache, it also returns
// the offset at which its entry ends.
func (r *Repository) load(offset int, left *int64) (o object, end int, err error) {
	var chain []packEntry // The chain leads from the object through its bases, and stops before one that is cached or too large.
	for offset != 0 {
		if cached, ok := r.cache.Get(offset); ok {
			o = cached
			break
		}
		e, err := r.entryAt(offset)
		if *left -= objectOverhead; err != nil {
			return object{}, 0, err
		} else if e.size > maxObject {
			break
		}
		chain, offset = append(chain, e), e.base
	}
	for _, e := range slices.Backward(chain) {
		if *left <= 0 {
			return object{}, 0, errNoTime
		}
		var data []byte
		data, end, err = r.inflate(e)
		if err == nil && e.kind < offsetDelta {
			o = object{e.kind, data}
		} else if err == nil && o.kind != 0 {
			o, err = applyDelta(o, data, maxObject)
		}
		if err != nil {
			return object{}, 0, err
		}
		*left -= int64(max(len(data), len(o.data)))
		r.remember(e.offset, o)
	}
	return o, end, nil
}

func (r *Repository) remember(offset int, o object) {
	r.cache.Add(offset, o)
	for r.cachedBytes += len(o.data) + objectOverhead; r.cachedBytes > maxCached; {
		r.cache.RemoveOldest()
	}
}

// inflate returns an entry's content, and the offset at which the entry ends.
func (r *Repository) inflate(e packEntry) (data []byte, end int, err error) {
	in := bytes.NewReader(r.pack[e.content:]) // From an io.ByteReader, zlib doesn't read ahead.
	if r.inflater == nil {
		r.inflater, err = zlib.NewReader(in)
	} else {
		err = r.inflater.(zlib.Resetter).Reset(in, nil)
	}
	if err != nil {
		return nil, 0, errDamaged
	}
	data = make([]byte, e.size)
	_, err = io.ReadFull(r.inflater, data)
	if n, last := r.inflater.Read(make([]byte, 1)); err != nil || n > 0 || !errors.Is(last, io.EOF) {
		return nil, 0, errDamaged
	}
	return data, len(r.pack) - in.Len(), nil
}
