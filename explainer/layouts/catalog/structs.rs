// The catalog. A doc comment is an entry's description, and the derives and impls are the traits that its
// crate documents.

/// DirectML (windows-sys): tells a machine-learning operation where its list of inputs and outputs is.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DML_BINDING_TABLE_DESC {
    /// A pointer to the operation.
    pub Dispatchable: IDMLDispatchable,
    /// Where the list starts, for the CPU. Its type holds one number as wide as a pointer.
    pub CPUDescriptorHandle: D3D12_CPU_DESCRIPTOR_HANDLE,
    /// Where the list starts, for the GPU. Its type holds one u64.
    pub GPUDescriptorHandle: D3D12_GPU_DESCRIPTOR_HANDLE,
    /// How many entries (descriptors) the list has room for.
    pub SizeInDescriptors: u32,
}
impl !Send for DML_BINDING_TABLE_DESC {}
impl !Sync for DML_BINDING_TABLE_DESC {}
impl Unpin for DML_BINDING_TABLE_DESC {}
impl UnwindSafe for DML_BINDING_TABLE_DESC {}
impl RefUnwindSafe for DML_BINDING_TABLE_DESC {}

/// HIP (hip-sys): says which part of an image the GPU will read, and in what format.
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

/// CUDA (rcudnn): says how the GPU reads values from a texture, which is an image in its memory.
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
    /// True if a sum stops at its largest value and does not overflow. It takes four bytes.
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

/// xlog (xlog-cuda): the work plan of a triangle join. It stays on the CPU, and the GPU gets a pointer to
/// each of its buffers, so it needs no repr(C).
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
