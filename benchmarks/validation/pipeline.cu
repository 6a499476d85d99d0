// Copy-and-kernel programs whose shape and faults are set by KEY=VALUE arguments. cases.py lists the ones recorded.
// Sizes are in KiB. With work=2400, a kernel that fills an H200 takes about as long as a pinned copy of its data.
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call)                                                   \
  if (cudaError_t status = (call); status != cudaSuccess) {           \
    fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status));   \
    exit(1);                                                          \
  }

using Work = std::function<void()>;
static std::map<std::string, std::string> arguments;

static std::string word(const char* key) { return arguments.count(key) ? arguments[key] : ""; }
static long number(const char* key, long otherwise = 0) { return arguments.count(key) ? stol(word(key)) : otherwise; }
static size_t floats(const char* key) { return number(key) * 256; }

template <int Stage>
__global__ void stage(const float* in, size_t n_in, float* out, size_t n_out, int work) {
  size_t step = size_t(gridDim.x) * blockDim.x;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < max(n_in, n_out); i += step) {
    float x = i < n_in ? in[i] : 1.f;
#pragma unroll 16
    for (int k = 0; k < work; ++k) x = x * 0.999f + (Stage + 1);
    if (i < n_out) out[i] = x;
    else if (x == -1.f) out[0] = x;  // never true; keeps the arithmetic alive
  }
}

static void launch(int which, const float* in, size_t n_in, float* out, size_t n_out, cudaStream_t stream) {
  static const int work = number("work"), grid = number("grid");
  static const decltype(&stage<0>) stages[] = {stage<0>, stage<1>, stage<2>, stage<3>, stage<4>, stage<5>};
  int blocks = grid ? grid : (std::max(n_in, n_out) + 511) / 512;
  stages[which % 6]<<<blocks, 512, 0, stream>>>(in, n_in, out, n_out, work);
}

static float* on_host(size_t n, bool pageable = false) {
  float* memory = pageable ? static_cast<float*>(malloc(n * 4)) : nullptr;
  if (!pageable) CHECK(cudaMallocHost(&memory, n * 4));
  memset(memory, 1, n * 4);
  return memory;
}

static float* on_device(size_t n) {
  float* memory;
  CHECK(cudaMalloc(&memory, n * 4));
  return memory;
}

static cudaStream_t new_stream() {
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, number("nonblocking") ? cudaStreamNonBlocking : cudaStreamDefault));
  return stream;
}

static cudaEvent_t new_event() {
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  return event;
}

static void copy(float* to, const float* from, size_t n, cudaMemcpyKind kind, cudaStream_t stream) {
  static const size_t pieces = number("pieces", 1), blocking = number("blocking");
  for (size_t at = 0, length = n / pieces; at < n; at += length) {
    size_t bytes = std::min(length, n - at) * 4;
    CHECK(blocking ? cudaMemcpy(to + at, from + at, bytes, kind)
                   : cudaMemcpyAsync(to + at, from + at, bytes, kind, stream));
  }
}
static void upload(float* to, float* from, size_t n, cudaStream_t s) { copy(to, from, n, cudaMemcpyHostToDevice, s); }
static void download(float* to, float* from, size_t n, cudaStream_t s) { copy(to, from, n, cudaMemcpyDeviceToHost, s); }

static void host_work() {
  static const std::chrono::microseconds length(number("host_us"));
  for (auto end = std::chrono::steady_clock::now() + length; std::chrono::steady_clock::now() < end;) {}
}

static void wait_for(cudaStream_t stream, cudaEvent_t event) {
  static const std::string how = word("sync");
  if (how == "device") CHECK(cudaDeviceSynchronize());
  if (how == "stream") CHECK(cudaStreamSynchronize(stream));
  if (how == "event" || how == "poll") CHECK(cudaEventRecord(event, stream));
  if (how == "event") CHECK(cudaEventSynchronize(event));
  while (how == "poll" && cudaEventQuery(event) == cudaErrorNotReady) std::this_thread::yield();
}

// Independent chunks go round-robin over streams: uploads, kernels, a download.
static Work chunked() {
  const int chunks = number("chunks"), inputs = number("inputs", 1), kernels = number("kernels", 1);
  const int every = number("every", 1), stages = number("stages", 1);
  const bool uneven = number("uneven"), breadth = number("breadth"), allocates = number("alloc");
  const std::string pageable = word("pageable"), legacy = word("legacy");
  const size_t up = floats("up"), down = floats("down");
  float* source = on_host(chunks * inputs * up, pageable == "in" || pageable == "both");
  float* result = on_host(chunks * down, pageable == "out" || pageable == "both");
  float *in = on_device(chunks * inputs * up), *out = on_device(chunks * down), *counter = on_device(64);
  std::vector<cudaStream_t> streams(number("streams", 4));
  for (auto& stream : streams) stream = legacy == "all" ? nullptr : new_stream();
  cudaEvent_t event = new_event();
  return [=] {
    auto stream = [&](int i) { return streams[i % streams.size()]; };
    auto part = [&](size_t n, int i) { return uneven ? n / 16 * (4 + i * 7 % 13) : n; };  // a quarter to the whole
    auto send = [&](int i) {
      if (legacy == "memset") CHECK(cudaMemsetAsync(counter, 0, 256, nullptr));
      if (legacy == "own_memset") CHECK(cudaMemsetAsync(counter, 0, 256, stream(i)));
      for (int k = i * inputs; k < (i + 1) * inputs; ++k) upload(in + k * up, source + k * up, part(up, i), stream(i));
    };
    auto compute = [&](int i, float* target) {
      for (int k = 0; k < kernels; ++k)
        launch(k + i % stages, in + (i * inputs + k % inputs) * up, part(up, i), target, part(down, i),
               legacy == "kernel" ? nullptr : stream(i));
    };
    auto fetch = [&](int i, float* target) { download(result + i * down, target, part(down, i), stream(i)); };
    if (breadth) {
      for (int i = 0; i < chunks; ++i) send(i);
      for (int i = 0; i < chunks; ++i) compute(i, out + i * down);
      for (int i = 0; i < chunks; ++i) fetch(i, out + i * down);
      return;
    }
    for (int i = 0; i < chunks; ++i) {
      host_work();
      float* target = allocates ? on_device(down) : out + i * down;
      send(i), compute(i, target), fetch(i, target);
      if (allocates) CHECK(cudaFree(target));
      if ((i + 1) % every == 0) wait_for(stream(i), event);
    }
  };
}

// One stream for each role, and a ring of buffers whose reuse is guarded by the upload stream or by the host.
static Work ring() {
  const int chunks = number("chunks"), buffers = number("buffers");
  const bool host_waits = word("guard") == "host";
  const size_t up = floats("up"), down = floats("down");
  float *source = on_host(chunks * up), *result = on_host(chunks * down);
  float *in = on_device(buffers * up), *out = on_device(buffers * down);
  cudaStream_t sender = new_stream(), worker = new_stream(), fetcher = new_stream();
  std::vector<cudaEvent_t> free(buffers);
  std::generate(free.begin(), free.end(), new_event);
  cudaEvent_t sent = new_event(), computed = new_event();
  return [=] {
    for (int i = 0; i < chunks; ++i) {
      int slot = i % buffers;
      if (i >= buffers) CHECK(host_waits ? cudaEventSynchronize(free[slot]) : cudaStreamWaitEvent(sender, free[slot]));
      host_work();
      upload(in + slot * up, source + i * up, up, sender);
      CHECK(cudaEventRecord(sent, sender));
      CHECK(cudaStreamWaitEvent(worker, sent));
      launch(0, in + slot * up, up, out + slot * down, down, worker);
      CHECK(cudaEventRecord(computed, worker));
      CHECK(cudaStreamWaitEvent(fetcher, computed));
      download(result + i * down, out + slot * down, down, fetcher);
      CHECK(cudaEventRecord(free[slot], fetcher));
    }
  };
}

// Steps of dependent kernels on resident data: launched one by one, as a graph, or with a residual read after each.
static Work steps() {
  const int count = number("steps"), kernels = number("kernels", 1);
  const bool residual = number("residual");
  const size_t n = floats("up");
  float *state = on_device(n), *value = on_host(2);
  cudaStream_t stream = new_stream();
  auto step = [=] { for (int k = 0; k < kernels; ++k) launch(k, state, n, state, n, stream); };
  cudaGraphExec_t graph = nullptr;
  if (number("graph")) {
    cudaGraph_t captured;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    step();
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiate(&graph, captured, 0));
  }
  return [=] {
    for (int i = 0; i < count; ++i) {
      if (graph) { CHECK(cudaGraphLaunch(graph, stream)); } else step();
      if (!residual) continue;
      download(value, state, 2, stream);
      CHECK(cudaStreamSynchronize(stream));
      if (*value == -1.f) break;
      host_work();
    }
  };
}

// A bulk upload for later use, in a few parts, and the small input of a chain of kernels.
static Work bulk() {
  const size_t large = floats("bulk"), n = floats("up");
  const bool urgent_first = number("urgent_first");
  float *table = on_host(3 * large), *device_table = on_device(3 * large), *source = on_host(n), *state = on_device(n);
  cudaStream_t background = new_stream(), urgent = new_stream();
  return [=] {
    if (urgent_first) upload(state, source, n, urgent);
    for (int i = 0; i < 3; ++i) upload(device_table + i * large, table + i * large, large, background);
    if (!urgent_first) upload(state, source, n, urgent);
    for (int k = 0; k < 5; ++k) launch(k, state, n, state, n, urgent);
    download(source, state, n, urgent);
  };
}

// One thread queues an upload behind its kernels; another thread's uploads share the queue with it.
static Work head_of_line() {
  const int kernels = number("kernels"), count = number("steps");
  const bool late = number("late");
  const size_t n = floats("up");
  float *next = on_host(n), *state = on_device(n), *message = on_host(n), *inbox = on_device(n);
  cudaStream_t compute = new_stream(), feed = new_stream();
  return [=] {
    std::atomic<bool> go = false;
    std::thread feeder([&] {
      while (!go) {}
      for (int i = 0; i < count; ++i) {
        upload(inbox, message, n, feed);
        CHECK(cudaStreamSynchronize(feed));
        host_work();
      }
    });
    for (int k = 0; k < kernels; ++k) launch(0, state, n, state, n, compute);
    if (late) {
      go = true;
      CHECK(cudaStreamSynchronize(compute));
    }
    upload(state, next, n, compute);
    go = true;
    CHECK(cudaStreamSynchronize(compute));
    feeder.join();
  };
}

// Managed memory that the host writes and the kernels then fault in.
static Work managed() {
  const int chunks = number("chunks");
  const size_t n = floats("up");
  float* data;
  CHECK(cudaMallocManaged(&data, 2 * chunks * n * 4));
  memset(data, 1, 2 * chunks * n * 4);
  cudaStream_t stream = new_stream();
  return [=]() mutable {  // each pass takes a half that is still on the host
    for (int i = 0; i < chunks; ++i, data += n) launch(0, data, n, data, n, stream);
  };
}

int main(int count, char** words) {
  const std::map<std::string, Work (*)()> programs = {{"chunked", chunked}, {"ring", ring},
      {"steps", steps}, {"bulk", bulk}, {"head_of_line", head_of_line}, {"managed", managed}};
  if (count < 2 || !programs.count(words[1])) return fprintf(stderr, "usage: pipeline PROGRAM KEY=VALUE...\n"), 2;
  for (int i = 2; i < count; ++i)
    if (char* equals = strchr(words[i], '=')) arguments[std::string(words[i], equals)] = equals + 1;
  Work work = programs.at(words[1])();
  for (const char* range : {"warmup", "run"}) {
    if (number("cold") && range[0] == 'w') continue;
    nvtxRangePushA(range);
    work();
    CHECK(cudaDeviceSynchronize());
    nvtxRangePop();
  }
  CHECK(cudaGetLastError());
}
