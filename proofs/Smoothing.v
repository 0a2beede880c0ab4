(** How far the mean of a piecewise affine function, taken at [z] plus noise, can fall below its chord. *)

From VerifiedBounds Require Export Runs.

(** A unit jump at 0, where it takes the value [tie]: 1 if an edge belongs to the cell above, 0 if below. *)
Definition jump (tie x : R) : R := if Rlt_dec x 0 then 0 else if Rlt_dec 0 x then 1 else tie.
Definition ramp (x : R) : R := Rmax x 0.

Section Cell.
(** The cell starts at [z0] and has width [h]. The point in question is a share [t] of the way along. *)
Variables (z0 h t : R).
Hypotheses (wide : 0 < h) (along : 0 <= t <= 1).

(** The chord of [f], less [f]. *)
Definition sag (f : R -> R) : R := (1 - t) * f z0 + t * f (z0 + h) - f (z0 + t * h).

Lemma sag_plus f g : sag (fun z => f z + g z) = sag f + sag g.
Proof. unfold sag; ring. Qed.

Lemma sag_scale c f : sag (fun z => c * f z) = c * sag f.
Proof. unfold sag; ring. Qed.

Lemma sag_sum n f : sag (fun z => sum n (f z)) = sum n (fun i => sag (fun z => f z i)).
Proof. induction n as [|n IH]; simpl; [|rewrite <- IH]; unfold sag; ring. Qed.

(** An edge at an end of the cell counts, unless its jump takes the inner side's value there. *)
Definition meets (tie edge : R) : Prop :=
  z0 < edge < z0 + h \/ edge = z0 /\ tie <> 1 \/ edge = z0 + h /\ tie <> 0.

Lemma meets_closed_cell tie edge : meets tie edge -> z0 <= edge <= z0 + h.
Proof. unfold meets; lra. Qed.

Lemma jump_sag tie edge : 0 <= tie <= 1 -> -1 <= sag (fun z => jump tie (z - edge)) <= 1.
Proof.
  intros range. assert (H : forall x, 0 <= jump tie x <= 1).
  { intros. unfold jump. repeat destruct (Rlt_dec _ _); lra. }
  pose proof (H (z0 - edge)). pose proof (H (z0 + h - edge)). pose proof (H (z0 + t * h - edge)).
  unfold sag. nra.
Qed.

Lemma ramp_sag edge : 0 <= sag (fun z => ramp (z - edge)) <= h / 4.
Proof.
  assert (0 <= t * h <= h) by nra. assert (t * (1 - t) <= 1 / 4) by (pose proof (pow2_ge_0 (t - 1 / 2)); lra).
  unfold sag, ramp, Rmax. repeat destruct (Rle_dec _ _); split; nra.
Qed.

Lemma no_sag tie edge : ~ meets tie edge ->
  sag (fun z => jump tie (z - edge)) = 0 /\ sag (fun z => ramp (z - edge)) = 0.
Proof.
  intros away. assert (0 <= t * h <= h) by nra. unfold meets in away. unfold sag. split.
  - enough (same : forall z, z0 <= z <= z0 + h -> jump tie (z - edge) = jump tie (z0 - edge))
      by (rewrite (same (z0 + h)), (same (z0 + t * h)); lra).
    intros. unfold jump. repeat destruct (Rlt_dec _ _); lra.
  - assert (edge <= z0 \/ z0 + h <= edge) as [|] by lra; unfold ramp;
      [rewrite !Rmax_left by lra | rewrite !Rmax_right by lra]; ring.
Qed.

(** [V] has [m] edges, and the noise is [w i] with mass [p i], for [i < n]. The masses need not add up to 1. *)
Variables (m n : nat) (level slope : R) (tie e J K p w : nat -> R).

Definition broken (x : R) : R :=
  level + slope * x + sum m (fun j => J j * jump (tie j) (x - e j) + K j * ramp (x - e j)).

Definition smoothed (z : R) : R := sum n (fun i => p i * broken (z + w i)).

Lemma sag_broken shift :
  sag (fun z => broken (z + shift)) =
  sum m (fun j => J j * sag (fun z => jump (tie j) (z - (e j - shift)))
                  + K j * sag (fun z => ramp (z - (e j - shift)))).
Proof.
  unfold broken. rewrite sag_plus, sag_sum. replace (sag _) with 0 by (unfold sag; ring).
  rewrite Rplus_0_l. apply sum_ext. intros j _. unfold sag.
  assert (same : forall z, z + shift - e j = z - (e j - shift)) by (intros; ring). rewrite !same. ring.
Qed.

Lemma sum_swap a b f : sum a (fun i => sum b (f i)) = sum b (fun j => sum a (fun i => f i j)).
Proof. induction a as [|a IH]; simpl; [rewrite sum_zero | rewrite IH, sum_plus]; auto. Qed.

(** [near j] marks at least the noise that carries edge [j] into the cell, and [P j] bounds its mass. *)
Theorem chord_bound (near : nat -> nat -> bool) (P : nat -> R) :
  (forall i, (i < n)%nat -> 0 <= p i) -> (forall j, (j < m)%nat -> 0 <= tie j <= 1) ->
  (forall j i, (j < m)%nat -> (i < n)%nat -> meets (tie j) (e j - w i) -> near j i = true) ->
  (forall j, (j < m)%nat -> sum n (fun i => if near j i then p i else 0) <= P j) ->
  (1 - t) * smoothed z0 + t * smoothed (z0 + h)
    - sum m (fun j => P j * Rabs (J j) + P j * h * Rmax (K j) 0 / 4)
  <= smoothed (z0 + t * h).
Proof.
  intros positive ties marked masses.
  enough (sag smoothed <= sum m (fun j => P j * Rabs (J j) + P j * h * Rmax (K j) 0 / 4)) by (unfold sag in *; lra).
  unfold smoothed. rewrite sag_sum.
  erewrite sum_ext by (intros; rewrite sag_scale, sag_broken, <- sum_scale; reflexivity).
  rewrite sum_swap. apply sum_le. intros j edge.
  pose proof (Rabs_pos (J j)). pose proof (Rmax_l (K j) 0). pose proof (Rmax_r (K j) 0).
  set (price := Rabs (J j) + h * Rmax (K j) 0 / 4). assert (0 <= price) by (unfold price; nra).
  apply Rle_trans with (price * sum n (fun i => if near j i then p i else 0)).
  2: { apply Rle_trans with (price * P j); [apply Rmult_le_compat_l; auto | unfold price; lra]. }
  rewrite <- sum_scale. apply sum_le. intros i index. destruct (near j i) eqn:mark.
  - rewrite (Rmult_comm price). apply Rmult_le_compat_l; [auto|]. apply Rplus_le_compat.
    + pose proof (jump_sag _ (e j - w i) (ties j edge)). unfold Rabs. destruct (Rcase_abs _); nra.
    + pose proof (ramp_sag (e j - w i)). nra.
  - destruct (no_sag (tie j) (e j - w i)) as [-> ->]; [|lra].
    intros met. rewrite marked in mark by assumption. discriminate.
Qed.

End Cell.

(** ** A bulge is at most twice its average *)

Lemma line_below_integral f a b c d (pr : Riemann_integrable f a b) :
  a <= b -> (forall x, a < x < b -> c + d * x <= f x) -> (b - a) * (c + d * (a + b) / 2) <= RiemannInt pr.
Proof.
  intros ordered under. set (line := fun x => c + d * x).
  assert (smooth : forall x, a <= x <= b -> continuity_pt line x) by (intros; unfold line; reg).
  pose proof (continuity_implies_RiemannInt ordered smooth) as integrable.
  apply Rle_trans with (RiemannInt integrable); [|apply RiemannInt_P19; assumption].
  rewrite (RiemannInt_P20 ordered (FTC_P1 ordered smooth) integrable).
  assert (area : antiderivative line (fun x => c * x + d / 2 * (x * x)) a b).
  { split; [|assumption]. intros x _.
    assert (slope : derivable_pt_lim (fun x => c * x + d / 2 * (x * x)) x (c * 1 + d / 2 * (1 * x + x * 1))).
    { apply (derivable_pt_lim_plus (mult_real_fct c id) (mult_real_fct (d / 2) (id * id)%F));
        apply derivable_pt_lim_scal; [|apply (derivable_pt_lim_mult id id)]; apply derivable_pt_lim_id. }
    exists (exist _ _ slope). unfold line; simpl. lra. }
  destruct (antiderivative_Ucte _ _ _ _ _ (RiemannInt_P29 ordered smooth) area) as [offset same].
  rewrite !same; lra.
Qed.

Definition concave (h : R) (f : R -> R) : Prop :=
  forall a x b, 0 <= a -> a < x < b -> b <= h -> (b - x) * f a + (x - a) * f b <= (b - a) * f x.

(** The graph lies over the triangle with its apex at [x]. *)
Lemma concave_bulge f h (pr : Riemann_integrable f 0 h) x :
  concave h f -> f 0 = 0 -> f h = 0 -> 0 < x < h -> 0 <= f x /\ f x * h <= 2 * RiemannInt pr.
Proof.
  intros bent first last within. split.
  { specialize (bent 0 x h). rewrite first, last in bent. nra. }
  assert (weakly : 0 <= x <= h) by lra.
  rewrite <- (RiemannInt_P26 (RiemannInt_P22 pr weakly) (RiemannInt_P23 pr weakly) pr).
  set (up := f x / x). assert (rises : f x = up * x) by (unfold up; field; lra).
  set (down := f x / (h - x)). assert (falls : f x = down * (h - x)) by (unfold down; field; lra).
  assert ((x - 0) * (0 + up * (0 + x) / 2) <= RiemannInt (RiemannInt_P22 pr weakly)).
  { apply line_below_integral; [lra|]. intros y ?.
    specialize (bent 0 y x ltac:(lra) ltac:(lra) ltac:(lra)). rewrite first, rises in bent. nra. }
  assert ((h - x) * (down * h + - down * (x + h) / 2) <= RiemannInt (RiemannInt_P23 pr weakly)).
  { apply line_below_integral; [lra|]. intros y ?.
    specialize (bent x y h ltac:(lra) ltac:(lra) ltac:(lra)). rewrite last, falls in bent. nra. }
  replace (f x * h) with (f x * x + f x * (h - x)) by ring. rewrite rises at 1. rewrite falls. lra.
Qed.

Theorem bulge_bound f h (pr : Riemann_integrable f 0 h) x :
  0 < h -> concave h f \/ concave h (fun x => - f x) -> f 0 = 0 -> f h = 0 -> 0 <= x <= h ->
  Rabs (f x) <= 2 * Rabs (RiemannInt pr) / h.
Proof.
  intros wide bent first last within. apply Rmult_le_reg_r with h; [assumption|].
  replace (_ / h * h) with (2 * Rabs (RiemannInt pr)) by (field; lra).
  pose proof (Rabs_pos (RiemannInt pr)).
  assert (x = 0 \/ x = h \/ 0 < x < h) as [->|[->|inner]] by lra;
    [rewrite first, Rabs_R0; lra | rewrite last, Rabs_R0; lra |].
  destruct bent as [bent|bent].
  - destruct (concave_bulge f h pr x); auto. rewrite !Rabs_pos_eq; nra.
  - pose proof (RiemannInt_P14 0 h 0) as zero. pose proof (RiemannInt_P10 (-1) zero pr) as opposite.
    destruct (concave_bulge _ h opposite x) as [sign area]; unfold fct_cte; try lra.
    { intros a y b from between to. specialize (bent a y b from between to). simpl in bent. lra. }
    rewrite (RiemannInt_P13 zero pr opposite), RiemannInt_P15 in area. unfold fct_cte in *.
    rewrite !Rabs_left1; nra.
Qed.
