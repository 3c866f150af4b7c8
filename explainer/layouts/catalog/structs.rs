// The catalog. A doc comment is an entry's description, and the derives and impls are the traits that its
// crate documents.

/// DirectML (windows-sys): says which descriptors a compiled operator will find its inputs and outputs in.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_BINDING_TABLE_DESC {
    /// The operator or initializer that the table is for.
    pub Dispatchable: IDMLDispatchable,
    /// Where the range of descriptors starts, as the CPU addresses it.
    pub CPUDescriptorHandle: D3D12_CPU_DESCRIPTOR_HANDLE,
    /// The same place as the GPU addresses it, in 64 bits on every target.
    pub GPUDescriptorHandle: D3D12_GPU_DESCRIPTOR_HANDLE,
    /// How many descriptors the table may write.
    pub SizeInDescriptors: u32,
}
impl !Send for DML_BINDING_TABLE_DESC {}
impl !Sync for DML_BINDING_TABLE_DESC {}
impl Unpin for DML_BINDING_TABLE_DESC {}
impl UnwindSafe for DML_BINDING_TABLE_DESC {}
impl RefUnwindSafe for DML_BINDING_TABLE_DESC {}

/// HIP (hip-sys): says which part of an array a texture sees, and in what format.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct hipResourceViewDesc {
    /// How each element's bytes are read.
    pub format: hipResourceViewFormat,
    /// Elements along a row.
    pub width: usize,
    /// Rows in a slice.
    pub height: usize,
    /// Slices in the view.
    pub depth: usize,
    /// The most detailed mipmap level that can be seen.
    pub firstMipmapLevel: u32,
    /// The least detailed one.
    pub lastMipmapLevel: u32,
    /// The first layer of a layered array that can be seen.
    pub firstLayer: u32,
    /// The last one.
    pub lastLayer: u32,
}
impl StructuralEq for hipResourceViewDesc {}
impl StructuralPartialEq for hipResourceViewDesc {}

/// CUDA (rcudnn): says how a texture is sampled.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct cudaTextureDesc {
    /// What a coordinate past the edge reads, in each dimension.
    pub addressMode: [cudaTextureAddressMode; 3],
    /// Take the nearest element, or blend the neighbours.
    pub filterMode: cudaTextureFilterMode,
    /// Give integers as they are, or scaled to floats.
    pub readMode: cudaTextureReadMode,
    /// Non-zero to turn sRGB colours into linear ones.
    pub sRGB: i32,
    /// The colour outside the texture, in border mode.
    pub borderColor: [f32; 4],
    /// Non-zero if coordinates run from 0 to 1.
    pub normalizedCoords: i32,
    /// The most stretch that anisotropic filtering makes up for.
    pub maxAnisotropy: u32,
    /// Take the nearest mipmap level, or blend two.
    pub mipmapFilterMode: cudaTextureFilterMode,
    /// Added to the mipmap level that was worked out.
    pub mipmapLevelBias: f32,
    /// The lowest level to use.
    pub minMipmapLevelClamp: f32,
    /// The highest level to use.
    pub maxMipmapLevelClamp: f32,
    /// Non-zero to forbid shortcuts when blending levels.
    pub disableTrilinearOptimization: i32,
    /// Non-zero to blend across a cube map's edges. CUDA 11.8 lacks it.
    pub seamlessCubemap: i32,
}

/// Vulkan (ash): one shape of the product A * B + C that a device's matrix hardware offers.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CooperativeMatrixPropertiesKHR<'a> {
    /// The tag by which the driver knows which struct this is.
    pub s_type: StructureType,
    /// The next struct in a chain of extensions, or null.
    pub p_next: *mut c_void,
    /// Rows of A, C and the result.
    pub m_size: u32,
    /// Columns of B, C and the result.
    pub n_size: u32,
    /// Columns of A, and rows of B.
    pub k_size: u32,
    /// The element type of A.
    pub a_type: ComponentTypeKHR,
    /// The element type of B.
    pub b_type: ComponentTypeKHR,
    /// The element type of C.
    pub c_type: ComponentTypeKHR,
    /// The element type of the result.
    pub result_type: ComponentTypeKHR,
    /// Whether a sum stops at its limit and does not wrap: a bool in four bytes.
    pub saturating_accumulation: Bool32,
    /// Which threads hold one matrix between them.
    pub scope: ScopeKHR,
    /// Takes no bytes. It ties the struct's lifetime to what p_next points at.
    pub _marker: PhantomData<&'a ()>,
}
impl Default for CooperativeMatrixPropertiesKHR<'_> {}
unsafe impl TaggedStructure for CooperativeMatrixPropertiesKHR<'_> {}
unsafe impl Send for CooperativeMatrixPropertiesKHR<'_> {}
unsafe impl Sync for CooperativeMatrixPropertiesKHR<'_> {}

/// xlog (xlog-cuda): the work plan of a triangle join. It stays on the host, and kernels get its buffers as
/// plain pointers, so it needs no repr(C).
pub struct WcojTriangleHgWorkPlanU32 {
    /// The work of all the rows before each row, and then the total.
    pub xy_work_prefix: TrackedCudaSlice<u32>,
    /// Where each row's range of yz starts.
    pub xy_yz_start: TrackedCudaSlice<u32>,
    /// Where it ends.
    pub xy_yz_end: TrackedCudaSlice<u32>,
    /// Where each row's range of xz starts.
    pub xy_xz_start: TrackedCudaSlice<u32>,
    /// Where it ends.
    pub xy_xz_end: TrackedCudaSlice<u32>,
    /// Each block's number of hits.
    pub block_counts: TrackedCudaSlice<u32>,
    /// Where each block writes in the output.
    pub block_offsets: TrackedCudaSlice<u32>,
    /// The x of each hit, packed from the start of its block's slots.
    pub scratch_x: TrackedCudaSlice<u32>,
    /// Its y.
    pub scratch_y: TrackedCudaSlice<u32>,
    /// Its z.
    pub scratch_z: TrackedCudaSlice<u32>,
    /// The number of items.
    pub total_work: u32,
    /// The items that a block takes.
    pub block_work_unit: u32,
    /// The rows of xy.
    pub row_count: u32,
}
