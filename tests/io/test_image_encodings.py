"""Files as OpenCV, GDAL, tifffile and Pillow write them give the picture that a viewer shows, whole and by window."""

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from hopmatch.io.images import is_survey_raster, read_image, read_labels

rasterio = pytest.importorskip("rasterio")
from hopmatch.rasters.windows import opened, raster_shape, read_window  # noqa: E402

DEEP = np.random.default_rng(0).integers(1, 2**16, (20, 28, 3), np.uint16)
RGB = (DEEP >> 8).astype(np.uint8)
GREY = RGB[..., 0]
HOLE = GREY < 40
ALPHA = np.where(HOLE, 0, 255).astype(np.uint8)


def check(path, expected, holes=None, tolerance=0):
    """The whole file and a window of it both hold `expected`."""
    expected = expected.astype(float) if holes is None else np.where(holes[..., None], np.nan, np.atleast_3d(expected))
    whole, window = np.atleast_3d(read_image(path)), read_window(path, range(3, 17), range(5, 20))
    np.testing.assert_allclose(whole, np.atleast_3d(expected), atol=tolerance)
    np.testing.assert_array_equal(np.ma.filled(window.astype(float), np.nan), whole[3:17, 5:20])
    assert raster_shape(path) == (whole.shape[2], *whole.shape[:2])


def write_with_gdal(path, image, then=lambda raster: None, **options):
    bands = np.moveaxis(np.atleast_3d(image), 2, 0)
    with opened(path, "w", width=28, height=20, count=len(bands), dtype=bands.dtype, **options) as raster:
        then(raster)
        raster.write(bands)
    return path


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize("image", [DEEP, DEEP[..., 0], RGB, GREY])
def test_netpbm_keeps_its_depth(tmp_path, image, binary):
    cv2.imwrite(tmp_path / "a.pnm", image[..., ::-1] if image.ndim == 3 else image, [cv2.IMWRITE_PXM_BINARY, binary])
    np.testing.assert_array_equal(read_image(tmp_path / "a.pnm"), image, strict=True)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_netpbm_with_comments_keeps_its_values(tmp_path, end):
    (tmp_path / "a.pgm").write_bytes(end.join([b"P5", b"# 7 7", b"3 1 # wide", b"12", b"\n\x00\x03"]))
    assert read_labels(tmp_path / "a.pgm").tolist() == [[10, 0, 3]]


def test_jpeg_2000_and_avif_keep_their_depth(tmp_path):
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(DEEP, reversible=True))
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(DEEP >> 4, level=100, bitspersample=12, speed=10))
    assert np.array_equal(read_image(tmp_path / "a.jp2"), DEEP)
    np.testing.assert_allclose(read_image(tmp_path / "a.avif"), DEEP >> 4, atol=2)


def test_min_is_white(tmp_path):
    for image in GREY, DEEP[..., 0], HOLE:
        tifffile.imwrite(tmp_path / "a.tif", ~image, photometric="miniswhite")
        check(tmp_path / "a.tif", image)
    check(write_with_gdal(tmp_path / "b.tif", 15 - (GREY >> 4), photometric="miniswhite", nbits=4), GREY >> 4)


def test_a_mask_is_its_stored_values_however_it_is_shown(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", HOLE)  # tifffile marks it as min-is-white.
    assert np.array_equal(read_labels(tmp_path / "a.tif"), HOLE)


def test_cmyk_and_ycbcr(tmp_path):
    inks = Image.merge("CMYK", Image.fromarray(np.dstack([RGB, GREY[::-1]])).split())
    inks.save(tmp_path / "pillow.tif", compression="tiff_lzw")
    check(tmp_path / "pillow.tif", np.asarray(inks.convert("RGB")), tolerance=1)
    check(write_with_gdal(tmp_path / "deep.tif", np.dstack([~DEEP, 0 * GREY]), photometric="cmyk"), DEEP)
    inks.save(tmp_path / "a.jpg", quality=100, subsampling=0)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg"), inks.convert("RGB"), atol=4)
    Image.fromarray(RGB).convert("YCbCr").save(tmp_path / "luma.tif")
    check(tmp_path / "luma.tif", RGB, tolerance=3)
    flat = np.full_like(RGB, (200, 90, 30))
    check(write_with_gdal(tmp_path / "jpeg.tif", flat, photometric="ycbcr", compress="jpeg"), flat, tolerance=3)


def test_palettes_with_holes(tmp_path):
    colours, indices = RGB[0], np.where(HOLE, 0, GREY % 27 + 1).astype(np.uint8)
    table = dict(enumerate(map(tuple, colours)))
    write_with_gdal(tmp_path / "a.tif", indices, lambda raster: raster.write_colormap(1, table), nodata=0)
    check(tmp_path / "a.tif", colours[indices], HOLE)
    image = Image.fromarray(indices)
    image.putpalette(colours.ravel())
    image.save(tmp_path / "b.tif")
    check(tmp_path / "b.tif", colours[indices])
    for name in "a.png", "a.gif":
        image.save(tmp_path / name, transparency=0)
        check(tmp_path / name, colours[indices], HOLE)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("band", [0, 1, 3])
def test_alpha_in_any_band(tmp_path, band, interleave):
    def declare(raster):
        kinds = rasterio.enums.ColorInterp
        raster.colorinterp = [kinds.alpha if at == band else kinds.undefined for at in range(4)]

    image = np.insert(DEEP, band, ALPHA, axis=2)
    check(write_with_gdal(tmp_path / "a.tif", image, declare, interleave=interleave), DEEP, HOLE)


def test_masks_overviews_and_opencvs_alpha(tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        write_with_gdal(tmp_path / "a.tif", RGB, lambda raster: raster.write_mask(~HOLE))
        with opened(tmp_path / "a.tif", "r+") as raster:
            raster.build_overviews([2, 4])
    check(tmp_path / "a.tif", RGB, HOLE)
    cv2.imwrite(tmp_path / "b.tif", np.dstack([RGB[..., ::-1], ALPHA]))
    check(tmp_path / "b.tif", RGB, HOLE)


@pytest.mark.parametrize("writer", ["opencv", "pillow", "tifffile", "appended", "imagej"])
def test_a_stack_is_refused(tmp_path, writer):
    path, pages = tmp_path / "a.tif", [GREY, GREY // 2, GREY // 3]
    if writer == "opencv":
        cv2.imwritemulti(path, pages)
    elif writer == "pillow":
        Image.fromarray(GREY).save(path, save_all=True, append_images=map(Image.fromarray, pages[1:]))
    elif writer == "appended":
        for page in pages:
            tifffile.imwrite(path, page, append=True)
    else:
        options = {"imagej": True, "metadata": {"axes": "ZYX"}} if writer == "imagej" else {"photometric": "minisblack"}
        tifffile.imwrite(path, np.stack(pages), **options)
    for read in read_image, read_labels, read_window, is_survey_raster:
        with pytest.raises(ValueError, match=r"a\.tif is a stack of 3 pages"):
            read(path)


def test_declared_channels_and_previews_are_no_stack(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(DEEP, 2, 0), imagej=True, metadata={"axes": "CYX"})
    assert np.array_equal(read_image(tmp_path / "a.tif"), DEEP)
    with pytest.raises(ValueError, match="cannot be streamed"):
        read_window(tmp_path / "a.tif")
    Image.fromarray(RGB).save(tmp_path / "b.tif", save_all=True, append_images=[Image.fromarray(RGB[::3, ::3])])
    check(tmp_path / "b.tif", RGB)


def test_animations_and_unknown_colours_are_refused(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.gif", save_all=True, append_images=[Image.fromarray(~GREY)])
    with pytest.raises(ValueError, match="is an animation"):
        read_image(tmp_path / "a.gif")
    tifffile.imwrite(tmp_path / "a.tif", RGB, photometric="cielab")
    with pytest.raises(ValueError, match="colour space CIELAB"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(tmp_path, suffix, orientation):
    image, path = Image.fromarray(np.dstack([GREY] * 3)), tmp_path / f"a{suffix}"
    exif = image.getexif()
    exif[274] = orientation
    image.save(path, exif=exif.tobytes(), **({} if suffix == ".tif" else {"quality": 100, "lossless": True}))
    np.testing.assert_allclose(read_image(path), ImageOps.exif_transpose(image), atol=2)
    if orientation > 1 and suffix in (".jpg", ".tif"):
        with pytest.raises(ValueError, match="stored turned"):
            read_window(path)


def test_a_georeferenced_tiff_stays_on_its_grid(tmp_path):
    tags = [(274, "H", 1, 6), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)), (33550, "d", 3, (2, 2, 0))]
    tifffile.imwrite(tmp_path / "a.tif", GREY, extratags=tags)
    assert is_survey_raster(tmp_path / "a.tif")
    check(tmp_path / "a.tif", GREY)
