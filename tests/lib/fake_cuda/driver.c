// A mock of NVIDIA's driver. It runs no kernel, but keeps a real driver's books: memory, contexts, peers and streams.
// A call that a real one would fail, or get wrong silently, returns an error. The FAKE_ variables describe the machine.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INVALID = 1, OUT_OF_MEMORY = 2, NOT_READY = 600, ALREADY_ENABLED = 704, NOT_ENABLED = 705 };
enum { MOST_CARDS = 8, MOST_ALLOCATIONS = 4096, MIB = 1 << 20 };

// A card is its own context. Work stays under way until the host waits for it.
static struct Card {
    size_t used;
    int is_busy, reaches[MOST_CARDS];
} cards[MOST_CARDS];
static __thread struct Card *current;

// Pinned memory has no card.
static struct Allocation {
    char *start;
    size_t bytes;
    struct Card *card;
} allocations[MOST_ALLOCATIONS];

// A variable holds one number, or one for each card with commas between.
static long nth_setting(const char *name, int nth, long usual) {
    const char *text = getenv(name);
    while (text && nth-- > 0 && strchr(text, ',')) text = strchr(text, ',') + 1;
    return text ? atol(text) : usual;
}

static long setting(const char *name, long usual) { return nth_setting(name, 0, usual); }

static int number(const struct Card *card) { return (int)(card - cards) + 1; }

// With FAKE_TRACE, tells of a call on stdout.
static void trace(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (setting("FAKE_TRACE", 0)) vprintf(format, arguments);
    va_end(arguments);
}

int cuDriverGetVersion(int *version) { *version = setting("FAKE_VERSION", 13000); return VERSION_STATUS; }
int cuInit(unsigned flags) { sleep(setting("FAKE_DELAY", 0)); return setting("FAKE_STATUS", INIT_STATUS); }
int cuGetErrorString(int status, const char **text) { *text = "the words of the driver"; return 0; }
int cuGetExportTable(void) { return INVALID; }  // a real NVRTC calls it

// Cards

int cuDeviceGetCount(int *count) { *count = setting("FAKE_CARDS", 1); return 0; }
int cuDeviceGet(int *card, int ordinal) { *card = ordinal; return 0; }
int cuDeviceGetName(char *name, int room, int card) { strcpy(name, "Fake card"); return 0; }
int cuDevicePrimaryCtxRetain(struct Card **context, int card) { *context = &cards[card]; return 0; }
int cuCtxSetCurrent(struct Card *context) { current = context; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int card) {
    enum { COMPUTE_MODE = 20, MAJOR = 75, MINOR = 76, CONCURRENT_MANAGED_ACCESS = 89, SHARED_BYTES = 97 };
    switch (attribute) {
        case COMPUTE_MODE: *value = nth_setting("FAKE_MODE", card, 0); break;
        case MAJOR: *value = nth_setting("FAKE_CARD", card, 80) / 10; break;
        case MINOR: *value = nth_setting("FAKE_CARD", card, 80) % 10; break;
        case CONCURRENT_MANAGED_ACCESS: *value = nth_setting("FAKE_CONCURRENT", card, 1); break;
        case SHARED_BYTES: *value = 227 << 10; break;
        default: *value = 1;
    }
    return 0;
}

int cuDeviceCanAccessPeer(int *able, int card, int other) { *able = setting("FAKE_PEERS", 1); return 0; }

static int set_reach(struct Card *other, int wanted, int refusal) {
    int *reaches = &current->reaches[other - cards];
    if (*reaches == wanted) return refusal;
    *reaches = wanted;
    trace("card %d %s card %d\n", number(current), wanted ? "reaches" : "leaves", number(other));
    return 0;
}

int cuCtxEnablePeerAccess(struct Card *other, unsigned flags) {
    return setting("FAKE_PEER_STATUS", 0) ? setting("FAKE_PEER_STATUS", 0) : set_reach(other, 1, ALREADY_ENABLED);
}
int cuCtxDisablePeerAccess(struct Card *other) { return set_reach(other, 0, NOT_ENABLED); }

// What NCCL does as it starts.
void fake_connect(int card, int other) { cards[card].reaches[other] = 1; }

// Memory

static size_t capacity(void) { return (size_t)setting("FAKE_MIB", 1024) * MIB; }

size_t fake_free_bytes(void) { return current->used < capacity() ? capacity() - current->used : 0; }

int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = fake_free_bytes(), *total = capacity(); return 0; }

// With FAKE_PAGES a card never refuses, as on WSL2.
static int allocate(char **start, size_t bytes, struct Card *card) {
    if (card && bytes > fake_free_bytes() && !setting("FAKE_PAGES", 0)) return OUT_OF_MEMORY;
    struct Allocation *entry = allocations;
    while (entry->start) {
        if (++entry == allocations + MOST_ALLOCATIONS) return OUT_OF_MEMORY;
    }
    *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*start == MAP_FAILED) return OUT_OF_MEMORY;
    *entry = (struct Allocation){*start, bytes, card};
    if (card) card->used += bytes, trace("card %d holds %zu MiB\n", number(card), card->used / MIB);
    return 0;
}

static struct Allocation *holding(const char *address) {
    for (struct Allocation *entry = allocations; entry < allocations + MOST_ALLOCATIONS; ++entry) {
        if (entry->start && address >= entry->start && address < entry->start + entry->bytes) return entry;
    }
    return NULL;
}

static int release(char *start, struct Card *card) {
    struct Allocation *entry = holding(start);
    if (!entry || entry->start != start || entry->card != card) return INVALID;
    if (card) card->used -= entry->bytes;
    entry->start = NULL;
    return munmap(start, entry->bytes);
}

int cuMemAlloc_v2(char **start, size_t bytes) { return allocate(start, bytes, current); }
int cuMemAllocManaged(char **start, size_t bytes) { trace("managed\n"); return allocate(start, bytes, current); }
int cuMemHostAlloc(char **start, size_t bytes) { return allocate(start, bytes, NULL); }
int cuMemFree_v2(char *start) { return release(start, current); }
int cuMemFreeHost(char *start) { return release(start, NULL); }

// Work

// Any one byte that it copies is FAKE_BYTE, which stands for what a kernel has computed.
int cuMemcpyAsync(char *to, const char *from, size_t bytes) {
    if (holding(to) != holding(to + bytes - 1) || holding(from) != holding(from + bytes - 1)) return INVALID;
    if (bytes == 1) *to = setting("FAKE_BYTE", 42);
    else memmove(to, from, bytes);
    current->is_busy = 1;
    return 0;
}

// It prints the start of each image, unless FAKE_QUIET is set. A function belongs to the card that loaded it.
int cuModuleLoadData(struct Card **module, const char *image) {
    if (fake_free_bytes() < MIB) return OUT_OF_MEMORY;
    if (!setting("FAKE_QUIET", 0)) printf("loaded %.300s\n", image);
    *module = current;
    return 0;
}
int cuModuleGetFunction(struct Card **function, struct Card *module) { *function = module; return 0; }
int cuLaunchKernel(struct Card *function) { current->is_busy = 1; return function == current ? 0 : INVALID; }

int cuCtxSynchronize(void) { current->is_busy = 0; return 0; }
int cuStreamSynchronize(void *stream) { current->is_busy = 0; return 0; }
int cuEventCreate(struct Card **event) { *event = current; return 0; }
int cuEventRecord(struct Card *event) { return event == current ? 0 : INVALID; }
int cuEventQuery(struct Card *event) { return event->is_busy ? NOT_READY : 0; }
int cuStreamWaitEvent(void *stream, struct Card *event) {
    trace("card %d waits for card %d\n", number(current), number(event));
    return 0;
}
