package receiver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/internal/signature"
)

// Anyone can send a body, and only its end shows who did. Until then it gets a share of a small pool
// of memory, or else goes to a temporary file, so slow or large strangers cannot crowd GitHub out.
const (
	maxBody        = 25 << 20
	smallBody      = 1 << 20
	unverifiedPool = 16 << 20
	verifiedPool   = 32 << 20
	diskPool       = 1 << 30
)

var (
	errTooLarge     = refusal{http.StatusRequestEntityTooLarge, "the body is over GitHub's limit of 25 MB"}
	errCutShort     = refusal{http.StatusBadRequest, "the body was cut short, or came too slowly"}
	errBadSignature = refusal{http.StatusUnauthorized, "the signature does not match: the hook's secret differs from the receiver's"}
	errSpool        = errors.New("hold a large body in the temporary folder")
)

type bodies struct{ unverified, verified, disk *semaphore.Weighted }

func newBodies() *bodies {
	return &bodies{semaphore.NewWeighted(unverifiedPool), semaphore.NewWeighted(verifiedPool), semaphore.NewWeighted(diskPool)}
}

// body is one request's bytes, in memory or in a file.
type body struct {
	pools          *bodies
	memory         []byte
	file           *os.File
	pooled, loaded int64
	written        int64
}

// take reads and verifies a body. release must follow, whatever the error.
func (p *bodies) take(from io.Reader, length int64, verifier *signature.Verifier) (b *body, err error) {
	b, from = &body{pools: p}, io.TeeReader(from, verifier)
	if length >= 0 && length <= smallBody && p.unverified.TryAcquire(length) {
		b.pooled, b.memory = length, make([]byte, length)
		_, err = io.ReadFull(from, b.memory)
	} else if b.file, err = os.CreateTemp("", "hookmend-body-"); err != nil {
		return b, fmt.Errorf("%w: %w", errSpool, err)
	} else {
		_ = os.Remove(b.file.Name()) // so that a crash leaves nothing; Windows must wait for release
		_, err = io.CopyBuffer(b, from, make([]byte, 16<<10))
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return b, errTooLarge
	case errors.Is(err, errSpool):
		return b, err
	case err != nil:
		return b, errCutShort
	case !verifier.Valid():
		return b, errBadSignature
	}
	return b, nil
}

func (b *body) Write(p []byte) (int, error) {
	if !b.pools.disk.TryAcquire(int64(len(p))) {
		return 0, fmt.Errorf("%w: 1 GB of bodies is there already", errSpool)
	}
	b.written += int64(len(p))
	n, err := b.file.Write(p)
	if err != nil {
		return n, fmt.Errorf("%w: %w", errSpool, err)
	}
	return n, nil
}

// load returns a verified body's bytes, once there is room for them.
func (b *body) load(ctx context.Context) ([]byte, error) {
	if b.file == nil {
		return b.memory, nil
	} else if err := b.pools.verified.Acquire(ctx, b.written); err != nil {
		return nil, errors.New("too many large deliveries are waiting for the ledger")
	}
	b.loaded = b.written
	content := make([]byte, b.written)
	_, err := b.file.ReadAt(content, 0)
	return content, err
}

func (b *body) release() {
	if b.file != nil {
		_ = b.file.Close()
		_ = os.Remove(b.file.Name())
	}
	b.pools.unverified.Release(b.pooled)
	b.pools.verified.Release(b.loaded)
	b.pools.disk.Release(b.written)
}
