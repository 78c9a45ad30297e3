//! Arrays of the `ndarray` crate, in and out.

#[test]
fn ndarray_with_any_strides() {
    use widetile::ndarray::{Array, s};

    let array = Array::from_shape_fn((50, 60, 70), |(i, j, k)| (i * 10_000 + j * 100 + k) as i32);
    let row = array.slice(s![..1, ..1, ..]);
    let views = [
        array.view(),
        array.t(),
        array.slice(s![..;-1, 1..;2, 3..9]),
        row.broadcast((2, 3, 70)).unwrap(),
        array.slice(s![..0, .., ..]),
    ];
    for view in views {
        let tensor =
            widetile::Tensor::from_ndarray(crate::support::devices::Profile::Lowered.gpu(), &view).unwrap();
        assert_eq!(tensor.transpose(0, 2).unwrap().to_ndarray::<i32>().unwrap(), view.t().into_dyn());
    }
}
