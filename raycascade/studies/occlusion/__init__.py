"""The occlusion study: from random play to audited controllers."""
