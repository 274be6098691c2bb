// Leaks from a trait's method, in a closure that the standard library calls.
extern "C" {
    fn cuInit(flags: u32) -> i32;
    fn cuDevicePrimaryCtxRetain(context: *mut usize, device: i32) -> i32;
    fn cuCtxSetCurrent(context: usize) -> i32;
    fn cuMemAlloc_v2(pointer: *mut usize, bytes: usize) -> i32;
}

trait Memory {
    fn take(&mut self, count: usize) -> i32;
}

struct Buffer<Cell>(usize, Cell);

impl<Cell> Memory for Buffer<Cell> {
    fn take(&mut self, count: usize) -> i32 {
        unsafe { cuMemAlloc_v2(&mut self.0, count * std::mem::size_of::<Cell>()) }
    }
}

fn main() {
    let mut context = 0;
    unsafe {
        cuInit(0);
        cuDevicePrimaryCtxRetain(&mut context, 0);
        cuCtxSetCurrent(context);
    }
    let failures: i32 = (0..3).map(|_| Buffer(0, 0f32).take(1 << 20)).sum();
    assert_eq!(failures, 0);
}
