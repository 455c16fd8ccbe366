package ledger

import (
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// The inbox stores an event's headers and body in the column body, each as one S2 block, after the length of the first.
// The column headers is then empty. In a row that an earlier release stored, the two columns hold JSON and the bytes themselves.

// packingWords has the names that most payloads share, which halves what they pack to.
// Stored events refer to it by position, so it can never change: a better one needs a new mark in the column headers.
//
//go:embed packing.dict
var packingWords []byte

var packing = s2.MakeDict(packingWords, nil)

// content is the two columns as they are stored.
type content struct {
	StoredHeaders string `db:"stored_headers"`
	StoredBody    []byte `db:"stored_body"`
}

const contentColumns = `headers AS stored_headers, body AS stored_body`

// packingRoom is where a usual event is packed. The library makes room of its own for a larger one.
type packingRoom struct {
	headers [2 << 10]byte
	body    [64 << 10]byte
}

var packingRooms = sync.Pool{New: func() any { return new(packingRoom) }}

func pack(e Event) []byte {
	room := packingRooms.Get().(*packingRoom)
	defer packingRooms.Put(room)
	headers, _ := json.Marshal(e.Headers) // plain strings
	packedHeaders := packing.Encode(room.headers[:], headers)
	return slices.Concat(binary.AppendUvarint(nil, uint64(len(packedHeaders))), packedHeaders, packing.Encode(room.body[:], e.Body))
}

var errDamagedContent = errors.New("its stored body is damaged")

// unpack returns an event with its headers and body. The body is nil if it has been pruned.
func (c content) unpack(e Event) (_ Event, err error) {
	headers := []byte(c.StoredHeaders)
	e.Body = c.StoredBody
	if c.StoredHeaders == "" {
		if c.StoredBody == nil {
			return e, nil
		}
		headers, e.Body, err = unpackBlocks(c.StoredBody)
	}
	if err == nil {
		err = json.Unmarshal(headers, &e.Headers)
	}
	if err != nil {
		return e, fmt.Errorf("event %d: %w: %w", e.ID, errDamagedContent, err)
	}
	return e, nil
}

func unpackBlocks(packed []byte) (headers, body []byte, err error) {
	length, size := binary.Uvarint(packed)
	if size <= 0 || length > uint64(len(packed[size:])) {
		return nil, nil, s2.ErrCorrupt
	}
	blocks := packed[size:]
	if headers, err = packing.Decode(nil, blocks[:length]); err != nil {
		return nil, nil, err
	}
	body, err = packing.Decode([]byte{}, blocks[length:])
	return headers, body, err
}
