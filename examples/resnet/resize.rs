//! Brings a picture to the network's size, as its training did: Pillow's bicubic filter, and then the central square.

use widetile::ops::Matmul;
use widetile::{DType, Expr, Gpu, Result, Tensor};

/// `pixels` is [height, width, 3], of u8. Its shorter side is scaled to `shorter`, and the result is [3, side, side].
///
/// Scaling an axis is a product by a matrix of weights, which needs rows only for the pixels that are kept.
pub fn central_square(pixels: &Tensor, shorter: usize, side: usize) -> Result<Tensor> {
    let [height, width] = [pixels.shape()[0], pixels.shape()[1]];
    let [down, across] =
        [height, width].map(|len| weights(pixels.gpu(), len, len * shorter / height.min(width), side));
    let to_byte = |y: Expr| y.round().clamp(0, 255);
    let narrowed = Matmul::new(&pixels.permute(&[2, 0, 1])?, &across?.t()?).then(to_byte).run()?;
    Matmul::new(&down?, &narrowed).then(to_byte).run()
}

/// [kept, from]: the share of each old pixel in the central `kept` of `to` new ones.
fn weights(gpu: &Gpu, from: usize, to: usize, kept: usize) -> Result<Tensor> {
    let (scale, first) = (from as f64 / to as f64, (to - kept) / 2);
    let centres =
        |start: usize, len: usize| Tensor::arange(gpu, start as f64 + 0.5, start + len, 1, DType::F32);
    // When shrinking, the filter widens, so that every old pixel counts.
    let distance =
        ((centres(first, kept)?.unsqueeze(1)?.expr() * scale - centres(0, from)?) / scale.max(1.0)).abs();
    let near = (&distance * 1.5 - 2.5) * &distance * &distance + 1;
    let far = (((&distance - 5) * &distance + 8) * &distance - 4) * -0.5;
    let cubic = distance.clone().lt(1).if_else(near, distance.lt(2).if_else(far, 0));
    (&cubic / cubic.clone().sum(1).keep_dims().run()?).run()
}
