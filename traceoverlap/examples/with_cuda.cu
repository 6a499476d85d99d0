// CUDA C++ loops before and after each fix. The reports print the marked snippets.
// nvcc -O2 -arch=native with_cuda.cu -o with_cuda && ./with_cuda check|time prints one line of JSON for each case.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

const int steps = 16, pieces = 1000;
const size_t n = 1 << 23, bytes = n * sizeof(float), piece = 1024, pieceBytes = piece * sizeof(float);
int effort;  // scales the work of the host and of each kernel
double started;
std::vector<float> seen;
float *inputs[steps], *outputs[steps], *onGpu[steps], *scratchOnGpu[steps];  // rows of one allocation each
std::vector<float*> pinnedByCases;  // freed outside the timed part
float *in, *x, *y, *total, *xs[4], *ys[4];
cudaStream_t stream, side, up, down, streams[4];
cudaEvent_t sent, done, freed[4];

double now() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}
void start_clock() { started = now(); }  // what came before is paid once, and is reported apart
void host_work(size_t count) {
  for (double until = now() + 0.25 * std::min(effort, 1) * count / n; now() < until;) {}
}
// These two touch the same sample, from the end, where a lost remainder would be.
void fill(float* host, float value, size_t count = n) {
  for (long j = count - 1; j >= 0; j -= 4099) host[j] = value;
}
void use(const float* host, size_t count = n) {
  for (long j = count - 1; j >= 0; j -= 4099) seen.push_back(host[j]);
}
void use_outputs() { use(outputs[0], steps * n); }

__global__ void kernel(const float* x, float* y, size_t count, int rounds, bool keep) {
  size_t j = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  if (j >= count) return;
  float v = j;
  for (int k = 0; k < rounds; k++) v = v * 0.999f + 1;
  y[j] = x[j] + 1 + (v < 0) + (keep ? y[j] : 0);
}
void launch(const float* x, float* y, cudaStream_t s, size_t count = n, bool keep = false) {
  host_work(count);
  kernel<<<(count + 255) / 256, 256, 0, s>>>(x, y, count, 2000 * effort, keep);
}
void step(const float* x, cudaStream_t s) { launch(x, total, s, n, true); }
void long_step(const float* x, cudaStream_t s) {
  for (int k = 0; k < 12; k++) step(x, s);
}

// The work that pinning leaves as it is.
void upload_and_launch(const float* in, cudaStream_t s) {
  cudaMemcpyAsync(x, in, bytes, cudaMemcpyHostToDevice, s);
  step(x, s);
}
void launch_and_download(float* out, cudaStream_t s) {
  step(onGpu[1], s);
  cudaMemcpyAsync(out, total, bytes, cudaMemcpyDeviceToHost, s);
}
void copy_and_launch(const float* in, float* out, cudaStream_t s) {
  upload_and_launch(in, s);
  cudaMemcpyAsync(out, total, bytes, cudaMemcpyDeviceToHost, s);
}

void pageable_upload() {
  std::vector<float> in(n);
  start_clock();
  for (int i = 0; i < steps; i++) {
    fill(in.data(), i);
    upload_and_launch(in.data(), stream);
    cudaStreamSynchronize(stream);
  }
}
void pinning_in_loop() {
  for (int i = 0; i < steps; i++) {
    float* in;
    cudaMallocHost(&in, bytes);
    fill(in, i);
    upload_and_launch(in, stream);
    cudaStreamSynchronize(stream);
    cudaFreeHost(in);
  }
}
void pin_upload() {
  float* in;
  // snippet: pin-upload
  cudaMallocHost(&in, bytes);  // once, instead of malloc or new; cudaFreeHost frees it
  start_clock();
  for (int i = 0; i < steps; i++) {
    fill(in, i);
    upload_and_launch(in, stream);  // as before
    cudaStreamSynchronize(stream);  // only where `in` is refilled: the copy no longer waits
  }
  // end
  pinnedByCases = {in};
}

void pageable_download() {
  std::vector<float> out(n);
  start_clock();
  for (int i = 0; i < steps; i++) {
    launch_and_download(out.data(), stream);
    use(out.data());
  }
}
void pin_download() {
  float* out;
  // snippet: pin-download
  cudaMallocHost(&out, bytes);  // once, instead of malloc or new; cudaFreeHost frees it
  start_clock();
  for (int i = 0; i < steps; i++) {
    launch_and_download(out, stream);  // as before
    cudaStreamSynchronize(stream);     // only where `out` is read: the copy no longer waits
    use(out);
  }
  // end
  pinnedByCases = {out};
}

void pageable_both() {
  std::vector<float> in(n), out(n);
  start_clock();
  for (int i = 0; i < steps; i++) {
    fill(in.data(), i);
    copy_and_launch(in.data(), out.data(), stream);
    use(out.data());
  }
}
void pin_both() {
  float *in, *out;
  // snippet: pin-both
  cudaMallocHost(&in, bytes);  // once, instead of malloc or new; cudaFreeHost frees them
  cudaMallocHost(&out, bytes);
  start_clock();
  for (int i = 0; i < steps; i++) {
    fill(in, i);
    copy_and_launch(in, out, stream);  // as before
    cudaStreamSynchronize(stream);     // only where the host touches either
    use(out);
  }
  // end
  pinnedByCases = {in, out};
}

void blocking_upload() {
  for (int i = 0; i < steps; i++) {
    fill(in, i);
    cudaMemcpy(x, in, bytes, cudaMemcpyHostToDevice);
    step(x, 0);
  }
}
void async_upload() {
  // snippet: async-upload
  for (int i = 0; i < steps; i++) {
    fill(in, i);  // pinned
    cudaMemcpyAsync(x, in, bytes, cudaMemcpyHostToDevice, stream);
    cudaEventRecord(sent, stream);
    step(x, stream);
    cudaEventSynchronize(sent);  // needed only if you refill `in`
  }
  // end
}

void blocking_download() {
  for (int i = 0; i < steps; i++) {
    launch(onGpu[i], y, 0);
    cudaMemcpy(outputs[i], y, bytes, cudaMemcpyDeviceToHost);
  }
  use_outputs();
}
void async_download() {
  // snippet: async-download
  for (int i = 0; i < steps; i++) {  // outputs[i] is pinned, and step i's alone
    launch(onGpu[i], y, stream);
    cudaMemcpyAsync(outputs[i], y, bytes, cudaMemcpyDeviceToHost, stream);
  }
  cudaStreamSynchronize(stream);  // before the host reads them
  // end
  use_outputs();
}

void blocking_both() {
  for (int i = 0; i < steps; i++) {
    cudaMemcpy(x, inputs[i], bytes, cudaMemcpyHostToDevice);
    launch(x, y, 0);
    cudaMemcpy(outputs[i], y, bytes, cudaMemcpyDeviceToHost);
  }
  use_outputs();
}
void async_both() {
  // snippet: async-both
  for (int i = 0; i < steps; i++) {  // inputs[i] and outputs[i] are pinned, and chunk i's alone
    cudaMemcpyAsync(x, inputs[i], bytes, cudaMemcpyHostToDevice, stream);
    launch(x, y, stream);
    cudaMemcpyAsync(outputs[i], y, bytes, cudaMemcpyDeviceToHost, stream);
  }
  cudaDeviceSynchronize();  // before the host touches either
  // end
  use_outputs();
}

void host_copy_through_cuda() {
  for (int i = 0; i < steps; i++) {
    step(onGpu[i], 0);
    cudaMemcpy(outputs[i], inputs[i], bytes / 8, cudaMemcpyHostToHost);
  }
  use_outputs();
}
void host_copy() {
  const size_t bytes = ::bytes / 8;
  for (int i = 0; i < steps; i++) {
    float *to = outputs[i], *from = inputs[i];
    step(onGpu[i], 0);
    // snippet: host-copy
    cudaEventSynchronize(done);  // the last async copy that uses either buffer, if any
    memcpy(to, from, bytes);     // instead of cudaMemcpy
    // end
  }
  use_outputs();
}

void read_in_loop() {
  for (int i = 0; i < steps; i++) {
    float value;
    launch(onGpu[i], y, 0);
    cudaMemcpy(&value, y, sizeof(float), cudaMemcpyDeviceToHost);
    use(&value, 1);
  }
}
void read_later() {
  float *values, *value = y;
  // snippet: read-later
  cudaMallocHost(&values, steps * sizeof(float));  // a place for each step's value
  start_clock();
  for (int i = 0; i < steps; i++) {
    launch(onGpu[i], value, stream);
    cudaMemcpyAsync(&values[i], value, sizeof(float), cudaMemcpyDeviceToHost, stream);
  }
  cudaStreamSynchronize(stream);  // before the host reads them
  // end
  for (int i = 0; i < steps; i++) use(&values[i], 1);
  pinnedByCases = {values};
}

void wait_in_loop() {
  for (int i = 0; i < steps; i++) {
    step(onGpu[i], stream);
    cudaDeviceSynchronize();
  }
}
void wait_once() {
  // snippet: wait-once
  for (int i = 0; i < steps; i++) step(onGpu[i], stream);
  cudaDeviceSynchronize();  // once, before the host reads a result or the clock
  // end
}

void allocate_in_loop() {
  for (int i = 0; i < steps; i++) {
    float* scratch;
    cudaMalloc(&scratch, bytes);
    launch(onGpu[i], scratch, stream);
    step(scratch, stream);
    cudaFree(scratch);
  }
}
void allocate_once() {
  float* scratch;
  // snippet: allocate-once
  cudaMalloc(&scratch, bytes);  // once, and one for each stream
  start_clock();
  for (int i = 0; i < steps; i++) {
    launch(onGpu[i], scratch, stream);  // it still holds the last step's values
    step(scratch, stream);
  }
  cudaStreamSynchronize(stream);  // a free no longer waits for you
  cudaFree(scratch);
  // end
}

void pool_in_loop() {
  for (int i = 0; i < steps; i++) {
    float* scratch;
    cudaMallocAsync(&scratch, steps * bytes, stream);
    launch(onGpu[i], scratch, stream);
    step(scratch, stream);
    cudaFreeAsync(scratch, stream);
    cudaStreamSynchronize(stream);
  }
}
void keep_pool() {
  int device = 0;
  // snippet: keep-pool
  cudaMemPool_t pool;
  uint64_t threshold = UINT64_MAX;  // or the bytes that the pool may keep
  cudaDeviceGetDefaultMemPool(&pool, device);
  cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold);
  // end
  pool_in_loop();
  threshold = 0;
  cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold);
}

void side_upload() {
  // snippet: side-upload
  for (int i = 0; i < steps; i++) {  // neither stream is the default stream
    fill(in, i);                     // pinned
    cudaStreamWaitEvent(side, freed[i % 2], 0);
    cudaMemcpyAsync(xs[i % 2], in, bytes, cudaMemcpyHostToDevice, side);
    cudaEventRecord(sent, side);
    cudaStreamWaitEvent(stream, sent, 0);
    step(xs[i % 2], stream);
    cudaEventRecord(freed[i % 2], stream);
    cudaEventSynchronize(sent);  // needed only if you refill `in`
  }
  // end
}

void side_download() {
  // snippet: side-download
  for (int i = 0; i < steps; i++) {  // outputs[i] is pinned, and step i's alone
    cudaStreamWaitEvent(stream, freed[i % 2], 0);  // neither stream is the default stream
    launch(onGpu[i], ys[i % 2], stream);
    cudaEventRecord(done, stream);
    cudaStreamWaitEvent(side, done, 0);
    cudaMemcpyAsync(outputs[i], ys[i % 2], bytes, cudaMemcpyDeviceToHost, side);
    cudaEventRecord(freed[i % 2], side);
  }
  cudaStreamSynchronize(side);  // before the host reads them
  // end
  use_outputs();
}

void stage_by_stage() {
  float** z = scratchOnGpu;
  for (int i = 0; i < steps; i++) cudaMemcpyAsync(z[i], inputs[i], bytes, cudaMemcpyHostToDevice, stream);
  for (int i = 0; i < steps; i++) launch(z[i], z[i], stream);
  for (int i = 0; i < steps; i++) cudaMemcpyAsync(outputs[i], z[i], bytes, cudaMemcpyDeviceToHost, stream);
  cudaDeviceSynchronize();
  use_outputs();
}
void default_stream() {
  for (int i = 0; i < steps; i++) {
    cudaMemcpyAsync(xs[i % 4], inputs[i], bytes, cudaMemcpyHostToDevice, streams[i % 4]);
    launch(xs[i % 4], ys[i % 4], 0);
    cudaMemcpyAsync(outputs[i], ys[i % 4], bytes, cudaMemcpyDeviceToHost, streams[i % 4]);
  }
  cudaDeviceSynchronize();
  use_outputs();
}
void over_streams() {
  // snippet: over-streams
  cudaDeviceSynchronize();           // what the chunks share is ready
  for (int i = 0; i < steps; i++) {  // inputs[i] and outputs[i] are pinned, and chunk i's alone
    int k = i % 4;                   // each stream has device buffers of its own
    cudaMemcpyAsync(xs[k], inputs[i], bytes, cudaMemcpyHostToDevice, streams[k]);
    launch(xs[k], ys[k], streams[k]);  // <<<grid, block, 0, streams[k]>>>
    cudaMemcpyAsync(outputs[i], ys[k], bytes, cudaMemcpyDeviceToHost, streams[k]);
  }
  cudaDeviceSynchronize();  // before the host touches either
  // end
  use_outputs();
}

void ring_of(int depth) {
  // snippet: ring
  for (int i = 0; i < steps; i++) {  // inputs[i] and outputs[i] are pinned, and chunk i's alone
    int k = i % depth;               // xs, ys and freed have `depth` entries
    cudaStreamWaitEvent(up, freed[k], 0);
    cudaMemcpyAsync(xs[k], inputs[i], bytes, cudaMemcpyHostToDevice, up);
    cudaEventRecord(sent, up);
    cudaStreamWaitEvent(stream, sent, 0);
    launch(xs[k], ys[k], stream);
    cudaEventRecord(done, stream);
    cudaStreamWaitEvent(down, done, 0);
    cudaMemcpyAsync(outputs[i], ys[k], bytes, cudaMemcpyDeviceToHost, down);
    cudaEventRecord(freed[k], down);
  }
  cudaStreamSynchronize(down);  // before the host touches either
  // end
  use_outputs();
}
void one_buffer() { ring_of(1); }
void ring() { ring_of(3); }

void in_chunks(int chunks) {
  const size_t n = steps * ::n - 3;  // the chunks are uneven
  float *in = inputs[0], *out = outputs[0], *x = scratchOnGpu[0], *y = x;
  // snippet: chunks
  cudaDeviceSynchronize();               // what the chunks share is ready
  for (size_t i = 0; i < chunks; i++) {  // in and out are pinned
    size_t first = i * n / chunks, count = (i + 1) * n / chunks - first;
    cudaStream_t s = streams[i % 4];
    cudaMemcpyAsync(x + first, in + first, count * sizeof(*x), cudaMemcpyHostToDevice, s);
    launch(x + first, y + first, s, count);
    cudaMemcpyAsync(out + first, y + first, count * sizeof(*y), cudaMemcpyDeviceToHost, s);
  }
  cudaDeviceSynchronize();  // before the host touches either
  // end
  use(out, n);
}
void one_chunk() { in_chunks(1); }
void tiny_chunks() { in_chunks(8192); }
void chunks() { in_chunks(16); }

const float* piece_of(int i, int k) { return inputs[i] + 2 * k * piece; }
void add_pieces(const float* x, cudaStream_t s) { launch(x, total, s, pieces * piece, true); }
void small_uploads() {
  for (int i = 0; i < steps; i++) {
    for (int k = 0; k < pieces; k++)
      cudaMemcpyAsync(x + k * piece, piece_of(i, k), pieceBytes, cudaMemcpyHostToDevice, stream);
    add_pieces(x, stream);
  }
}
void batch_upload() {
  float* packed = outputs[0];
  for (int i = 0; i < steps; i++) {
    // snippet: batch-upload
    cudaEventSynchronize(sent);  // the last upload has left `packed`, which is pinned
    for (int k = 0; k < pieces; k++) memcpy(packed + k * piece, piece_of(i, k), pieceBytes);
    cudaMemcpyAsync(x, packed, pieces * pieceBytes, cudaMemcpyHostToDevice, stream);
    cudaEventRecord(sent, stream);
    // end
    add_pieces(x, stream);
  }
}

void small_downloads() {
  for (int k = 0; k < pieces; k++)
    cudaMemcpyAsync(outputs[0] + k * piece, onGpu[1] + k * piece, pieceBytes, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  use(outputs[0], pieces * piece);
}
void batch_download() {
  float *out = outputs[0], *packed = onGpu[1];
  // snippet: batch-download
  cudaMemcpyAsync(out, packed, pieces * pieceBytes, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);  // before the host reads the pieces, which lie side by side
  // end
  use(out, pieces * piece);
}

void bulk_first() {
  cudaMemcpyAsync(scratchOnGpu[0], inputs[0], steps * bytes, cudaMemcpyHostToDevice, side);
  cudaMemcpyAsync(x, inputs[1], bytes, cudaMemcpyHostToDevice, stream);
  long_step(x, stream);
  cudaStreamSynchronize(side);
  step(scratchOnGpu[steps - 1], stream);
}
void urgent_first() {
  float *urgent = inputs[1], *bulk = inputs[0], *later = scratchOnGpu[0];
  const size_t bulkBytes = steps * bytes;
  auto step = long_step;
  // snippet: urgent-first
  // urgent and bulk are pinned, and stay untouched until the host next waits
  cudaMemcpyAsync(x, urgent, bytes, cudaMemcpyHostToDevice, stream);  // first
  cudaMemcpyAsync(later, bulk, bulkBytes, cudaMemcpyHostToDevice, side);
  cudaEventRecord(sent, side);
  step(x, stream);
  cudaStreamWaitEvent(stream, sent, 0);  // before any kernel reads `later`
  // end
  ::step(scratchOnGpu[steps - 1], stream);
}

void many_small_kernels(cudaStream_t s) {
  for (int k = 0; k < 200; k++) kernel<<<1, 256, 0, s>>>(onGpu[1], total + n - 256, 256, 0, true);
}
void eager() {
  for (int i = 0; i < steps; i++) many_small_kernels(stream);
}
void graph() {
  auto step = many_small_kernels;
  // snippet: graph
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);  // not the default stream
  step(stream);  // captured, not run: every step gets these arguments
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiateWithFlags(&exec, graph, 0);
  start_clock();
  for (int i = 0; i < steps; i++) cudaGraphLaunch(exec, stream);
  // end
  cudaGraphExecDestroy(exec);
  cudaGraphDestroy(graph);
}

float* managed_input() {
  static float* data;
  if (!data) cudaMallocManaged(&data, bytes);
  memcpy(data, inputs[1], bytes);
  start_clock();
  return data;
}
void page_faults() { step(managed_input(), stream); }
void prefetch() {
  float* data = managed_input();
  int device = 0;
  // snippet: prefetch
  cudaMemLocation gpu = {cudaMemLocationTypeDevice, device};
  cudaMemPrefetchAsync(data, bytes, gpu, 0, stream);  // before CUDA 13: (data, bytes, device, stream)
  step(data, stream);
  // end
}

struct Run {
  std::vector<float> seen;
  double once_ms, loop_ms;
};
Run run(void (*function)(), int withEffort) {
  effort = withEffort;
  seen.clear();
  fill(outputs[0], 0, steps * n);
  fill(outputs[0], 0, steps * n - 3);
  cudaMemset(total, 0, bytes);
  cudaMemset(scratchOnGpu[0], 0, steps * bytes);
  cudaDeviceSynchronize();
  double entered = started = now();
  function();
  cudaDeviceSynchronize();
  double ended = now();
  static std::vector<float> stayed(n);
  cudaMemcpy(stayed.data(), total, bytes, cudaMemcpyDeviceToHost);
  use(stayed.data());
  for (float* buffer : pinnedByCases) cudaFreeHost(buffer);
  pinnedByCases.clear();
  return {seen, started - entered, ended - started};
}

void compare(const char* beforeName, void (*before)(), const char* afterName, void (*after)(), bool timed) {
  // With kernels that take no time the copies fall behind, and with long ones they run ahead.
  std::vector<int> efforts = timed ? std::vector<int>{1, 1, 1, 1} : std::vector<int>{0, 4, 0};
  std::vector<Run> old, fixed;
  for (size_t k = 0; k < (timed ? efforts.size() : 1); k++) old.push_back(run(before, efforts[k]));
  for (int one : efforts) fixed.push_back(run(after, one));
  printf("{\"before\": \"%s\", \"after\": \"%s\", ", beforeName, afterName);
  if (cudaError_t error = cudaGetLastError()) {
    printf("\"error\": \"%s\"}\n", cudaGetErrorName(error));
    return;
  }
  if (timed) {
    auto median = [](const std::vector<Run>& runs) {
      double a = runs[1].loop_ms, b = runs[2].loop_ms, c = runs[3].loop_ms;
      return std::max(std::min(a, b), std::min(std::max(a, b), c));
    };
    printf("\"once_ms\": %f, \"before_ms\": %f, \"after_ms\": %f, ", fixed[0].once_ms, median(old), median(fixed));
  }
  bool equal = std::all_of(fixed.begin(), fixed.end(), [&](const Run& one) { return one.seen == old[0].seen; });
  printf("\"equal\": %s}\n", equal ? "true" : "false");
}

void set_up() {
  cudaMallocHost(&in, bytes);
  cudaMallocHost(&inputs[0], steps * bytes);
  cudaMallocHost(&outputs[0], steps * bytes);
  for (float** rows : {onGpu, scratchOnGpu}) cudaMalloc(&rows[0], steps * bytes);
  for (float** rows : {inputs, outputs, onGpu, scratchOnGpu})
    for (int i = 1; i < steps; i++) rows[i] = rows[0] + i * n;
  for (size_t j = 0; j < steps * n; j++) inputs[0][j] = j % 1999 + j / n;
  cudaMemcpy(onGpu[0], inputs[0], steps * bytes, cudaMemcpyHostToDevice);
  for (float** buffer : {&x, &y, &total, xs, xs + 1, xs + 2, xs + 3, ys, ys + 1, ys + 2, ys + 3})
    cudaMalloc(buffer, bytes);
  for (cudaStream_t* s : {&stream, &side, &up, &down, streams, streams + 1, streams + 2, streams + 3})
    cudaStreamCreate(s);
  for (cudaEvent_t* event : {&sent, &done, freed, freed + 1, freed + 2, freed + 3})
    cudaEventCreateWithFlags(event, cudaEventDisableTiming);
}

int main(int argc, char** argv) {
  if (cudaError_t error = cudaFree(0)) {
    fprintf(stderr, "CUDA did not start: %s\n", cudaGetErrorString(error));
    return 1;
  }
  bool timed = argc < 2 || std::string(argv[1]) == "time";
  set_up();
#define IMPROVES(after, before) compare(#before, before, #after, after, timed)
  IMPROVES(pin_upload, pageable_upload);
  IMPROVES(pin_upload, pinning_in_loop);
  IMPROVES(pin_download, pageable_download);
  IMPROVES(pin_both, pageable_both);
  IMPROVES(async_upload, blocking_upload);
  IMPROVES(async_download, blocking_download);
  IMPROVES(async_both, blocking_both);
  IMPROVES(host_copy, host_copy_through_cuda);
  IMPROVES(read_later, read_in_loop);
  IMPROVES(wait_once, wait_in_loop);
  IMPROVES(allocate_once, allocate_in_loop);
  IMPROVES(keep_pool, pool_in_loop);
  IMPROVES(side_upload, async_upload);
  IMPROVES(side_download, async_download);
  IMPROVES(over_streams, async_both);
  IMPROVES(over_streams, stage_by_stage);
  IMPROVES(over_streams, default_stream);
  IMPROVES(ring, async_both);
  IMPROVES(ring, one_buffer);
  IMPROVES(chunks, one_chunk);
  IMPROVES(chunks, tiny_chunks);
  IMPROVES(batch_upload, small_uploads);
  IMPROVES(batch_download, small_downloads);
  IMPROVES(urgent_first, bulk_first);
  IMPROVES(graph, eager);
  IMPROVES(prefetch, page_faults);
}
