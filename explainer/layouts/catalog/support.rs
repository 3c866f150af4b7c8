// The types that the catalog's structs are made of. Names and values are those of the vendors' headers.

pub type IDMLDispatchable = *mut c_void;

#[repr(C)]
pub struct D3D12_CPU_DESCRIPTOR_HANDLE {
    pub ptr: usize,
}

#[repr(C)]
pub struct D3D12_GPU_DESCRIPTOR_HANDLE {
    pub ptr: u64,
}

pub type Bool32 = u32;

// A handle that the host keeps for a buffer on the device. Its fields are xlog's own business.
pub struct TrackedCudaSlice<T = u32>(PhantomData<T>);

#[repr(u32)]
pub enum hipResourceViewFormat {
    hipResViewFormatNone = 0,
    hipResViewFormatUnsignedChar1 = 1,
    hipResViewFormatUnsignedChar2 = 2,
    hipResViewFormatUnsignedChar4 = 3,
    hipResViewFormatSignedChar1 = 4,
    hipResViewFormatSignedChar2 = 5,
    hipResViewFormatSignedChar4 = 6,
    hipResViewFormatUnsignedShort1 = 7,
    hipResViewFormatUnsignedShort2 = 8,
    hipResViewFormatUnsignedShort4 = 9,
    hipResViewFormatSignedShort1 = 10,
    hipResViewFormatSignedShort2 = 11,
    hipResViewFormatSignedShort4 = 12,
    hipResViewFormatUnsignedInt1 = 13,
    hipResViewFormatUnsignedInt2 = 14,
    hipResViewFormatUnsignedInt4 = 15,
    hipResViewFormatSignedInt1 = 16,
    hipResViewFormatSignedInt2 = 17,
    hipResViewFormatSignedInt4 = 18,
    hipResViewFormatHalf1 = 19,
    hipResViewFormatHalf2 = 20,
    hipResViewFormatHalf4 = 21,
    hipResViewFormatFloat1 = 22,
    hipResViewFormatFloat2 = 23,
    hipResViewFormatFloat4 = 24,
    hipResViewFormatUnsignedBlockCompressed1 = 25,
    hipResViewFormatUnsignedBlockCompressed2 = 26,
    hipResViewFormatUnsignedBlockCompressed3 = 27,
    hipResViewFormatUnsignedBlockCompressed4 = 28,
    hipResViewFormatSignedBlockCompressed4 = 29,
    hipResViewFormatUnsignedBlockCompressed5 = 30,
    hipResViewFormatSignedBlockCompressed5 = 31,
    hipResViewFormatUnsignedBlockCompressed6H = 32,
    hipResViewFormatSignedBlockCompressed6H = 33,
    hipResViewFormatUnsignedBlockCompressed7 = 34,
}

#[repr(u32)]
pub enum cudaTextureAddressMode {
    cudaAddressModeWrap = 0,
    cudaAddressModeClamp = 1,
    cudaAddressModeMirror = 2,
    cudaAddressModeBorder = 3,
}

#[repr(u32)]
pub enum cudaTextureFilterMode {
    cudaFilterModePoint = 0,
    cudaFilterModeLinear = 1,
}

#[repr(u32)]
pub enum cudaTextureReadMode {
    cudaReadModeElementType = 0,
    cudaReadModeNormalizedFloat = 1,
}

#[repr(transparent)]
pub struct StructureType(i32);
impl StructureType {
    pub const VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR: Self = Self(1000506001);
}

#[repr(transparent)]
pub struct ComponentTypeKHR(i32);
impl ComponentTypeKHR {
    pub const VK_COMPONENT_TYPE_FLOAT16_KHR: Self = Self(0);
    pub const VK_COMPONENT_TYPE_FLOAT32_KHR: Self = Self(1);
    pub const VK_COMPONENT_TYPE_FLOAT64_KHR: Self = Self(2);
    pub const VK_COMPONENT_TYPE_SINT8_KHR: Self = Self(3);
    pub const VK_COMPONENT_TYPE_SINT16_KHR: Self = Self(4);
    pub const VK_COMPONENT_TYPE_SINT32_KHR: Self = Self(5);
    pub const VK_COMPONENT_TYPE_SINT64_KHR: Self = Self(6);
    pub const VK_COMPONENT_TYPE_UINT8_KHR: Self = Self(7);
    pub const VK_COMPONENT_TYPE_UINT16_KHR: Self = Self(8);
    pub const VK_COMPONENT_TYPE_UINT32_KHR: Self = Self(9);
    pub const VK_COMPONENT_TYPE_UINT64_KHR: Self = Self(10);
    pub const VK_COMPONENT_TYPE_BFLOAT16_KHR: Self = Self(1000141000);
    pub const VK_COMPONENT_TYPE_SINT8_PACKED_NV: Self = Self(1000491000);
    pub const VK_COMPONENT_TYPE_UINT8_PACKED_NV: Self = Self(1000491001);
    pub const VK_COMPONENT_TYPE_FLOAT8_E4M3_EXT: Self = Self(1000491002);
    pub const VK_COMPONENT_TYPE_FLOAT8_E5M2_EXT: Self = Self(1000491003);
    pub const VK_COMPONENT_TYPE_FLOAT6_E2M3_EXT: Self = Self(1000672000);
    pub const VK_COMPONENT_TYPE_FLOAT6_E3M2_EXT: Self = Self(1000672001);
    pub const VK_COMPONENT_TYPE_FLOAT4_E2M1_EXT: Self = Self(1000672002);
    pub const VK_COMPONENT_TYPE_FLOAT8_UNSIGNED_E8M0_EXT: Self = Self(1000672003);
    pub const VK_COMPONENT_TYPE_MXINT8_EXT: Self = Self(1000672004);
    pub const VK_COMPONENT_TYPE_FLOAT16_NV: Self = Self(0);
    pub const VK_COMPONENT_TYPE_FLOAT32_NV: Self = Self(1);
    pub const VK_COMPONENT_TYPE_FLOAT64_NV: Self = Self(2);
    pub const VK_COMPONENT_TYPE_SINT8_NV: Self = Self(3);
    pub const VK_COMPONENT_TYPE_SINT16_NV: Self = Self(4);
    pub const VK_COMPONENT_TYPE_SINT32_NV: Self = Self(5);
    pub const VK_COMPONENT_TYPE_SINT64_NV: Self = Self(6);
    pub const VK_COMPONENT_TYPE_UINT8_NV: Self = Self(7);
    pub const VK_COMPONENT_TYPE_UINT16_NV: Self = Self(8);
    pub const VK_COMPONENT_TYPE_UINT32_NV: Self = Self(9);
    pub const VK_COMPONENT_TYPE_UINT64_NV: Self = Self(10);
    pub const VK_COMPONENT_TYPE_FLOAT_E4M3_NV: Self = Self(1000491002);
    pub const VK_COMPONENT_TYPE_FLOAT_E5M2_NV: Self = Self(1000491003);
    pub const VK_COMPONENT_TYPE_MAX_ENUM_KHR: Self = Self(2147483647);
}

#[repr(transparent)]
pub struct ScopeKHR(i32);
impl ScopeKHR {
    pub const VK_SCOPE_DEVICE_KHR: Self = Self(1);
    pub const VK_SCOPE_WORKGROUP_KHR: Self = Self(2);
    pub const VK_SCOPE_SUBGROUP_KHR: Self = Self(3);
    pub const VK_SCOPE_QUEUE_FAMILY_KHR: Self = Self(5);
    pub const VK_SCOPE_DEVICE_NV: Self = Self(1);
    pub const VK_SCOPE_WORKGROUP_NV: Self = Self(2);
    pub const VK_SCOPE_SUBGROUP_NV: Self = Self(3);
    pub const VK_SCOPE_QUEUE_FAMILY_NV: Self = Self(5);
    pub const VK_SCOPE_MAX_ENUM_KHR: Self = Self(2147483647);
}
